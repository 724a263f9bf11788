from trials import start_trial


def test_the_trial_ends_after_14_days(rhythms_engine, rhythms_advance, rhythms_signals):
    start_trial(rhythms_engine, user=42)
    rhythms_advance("13d")
    assert rhythms_signals == []
    rhythms_advance("1d")
    assert [(s.name, s.payload) for s in rhythms_signals] == [("trial.ended", {"user": 42})]
