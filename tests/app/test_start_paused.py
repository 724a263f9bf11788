from rhythms import Cron, Rhythm


def test_a_rhythm_that_starts_paused_fires_once_it_is_resumed(engine, clock, received):
    rhythm = Rhythm("brief", Cron("0 6 * * *"), start_paused=True)
    engine.rhythms.put(rhythm)
    clock.advance("2d")
    engine.run_until_idle()
    assert (engine.rhythms.get("brief").state, received) == ("paused", [])

    engine.rhythms.resume("brief")
    engine.rhythms.put(Rhythm("brief", Cron("0 7 * * *"), start_paused=True))
    clock.advance("1d")
    engine.run_until_idle()
    assert [signal.missed_count for signal in received] == [0]
