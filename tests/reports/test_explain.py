"""Someone who asks why a rhythm did not run gets the answer in plain sentences."""

from datetime import UTC, datetime

import pytest

from rhythms import Cron, Every, InvalidInput, NotFound, Rhythm


def six(day):
    return datetime(2027, 1, day, 5, tzinfo=UTC)


@pytest.fixture
def brief(engine):
    def put(**options):
        engine.rhythms.put(Rhythm("brief", Cron("0 6 * * *", "Europe/Berlin"), **options))

    return put


def told(engine, at=None):
    return " ".join(engine.rhythms.explain("brief", at).sentences)


def test_a_tick_on_time(engine, brief, received):
    brief()
    engine.run_until(six(5))
    story = engine.rhythms.explain("brief")
    assert (story.intended_at, story.signal_id) == (six(5), received[0].id)
    assert story.sentences[:2] == (
        '"brief" was due at 2027-01-05 06:00 CET.',
        "An engine was up, and fired it on time, 0.0 ms later.",
    )
    assert story.sentences[-2:] == (
        '"recorder" succeeded at 2027-01-05 06:00 CET.',
        "The next fire is due at 2027-01-06 06:00 CET.",
    )


def test_no_tick_yet(engine, brief):
    brief()
    assert "has had no tick since it was added at 2027-01-04 13:00 CET" in told(engine)
    assert "still to come, in 17h" in told(engine, six(5))
    assert "did not exist at 2027-01-03 06:00 CET" in told(engine, six(3))


def test_a_tick_that_is_owed_while_no_engine_runs(engine, clock, brief):
    brief()
    clock.advance("2d")
    story = told(engine)
    assert "was due at 2027-01-06 06:00 CET, and has not been fired yet. No engine was up" in story
    assert story.endswith("No engine is running now.")


def test_three_days_asleep(engine, clock, brief, received):
    brief()
    engine.run_until_idle()
    clock.advance("3d")
    engine.run_until_idle()
    assert "So it fired late, and 2 earlier ticks were missed." in told(engine)
    missed = told(engine, six(5))
    assert "No engine was up then" in missed
    assert "missed, with 1 more. The tick of 2027-01-07 06:00 CET fired instead." in missed
    assert "recorder" not in missed


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"catchup": "skip"}, "drops a tick that is more than 15m late. So it was missed, with 2"),
        ({"catchup": "coalesce"}, "So the signal for 2027-01-07 06:00 CET stands for it."),
        ({"catchup": "all"}, "1,000 ticks that are owed. So it fired late."),
        ({"catchup_window": "1d"}, "catchup_window drops a tick that is older than 1d."),
    ],
)
def test_what_each_policy_decided(engine, clock, brief, options, words):
    brief(**options)
    clock.advance("3d")
    engine.run_until_idle()
    assert words in told(engine, six(5))


def test_a_backfilled_miss_and_a_run_by_hand(engine, clock, brief):
    brief(catchup="skip")
    clock.advance("3d")
    engine.rhythms.backfill("brief", six(6), six(7))
    assert "A backfill fired it" in told(engine, six(7))
    assert "So it was missed" in told(engine, six(5))
    engine.rhythms.run_now("brief")
    assert "was fired by hand" in told(engine)
    assert 'No receptor was listening for its signal "brief"' in told(engine)


def test_each_attempt_and_its_error(engine, brief):
    @engine.on("brief", retries=1)
    def send(signal):
        raise OSError("no route to {host}")

    brief()
    engine.run_until(six(5).replace(minute=5))
    story = told(engine)
    assert "attempt 1 failed: OSError: no route to {host}." in story
    assert '"send" failed at 2027-01-05 06:00:0' in story


def test_a_long_journal_is_told_from_both_ends(engine, brief):
    engine.on("brief", name="send", retries=40)(lambda signal: 1 / 0)
    brief()
    engine.run_until(six(5).replace(hour=23))
    story = engine.rhythms.explain("brief")
    assert len(story.sentences) < 30
    assert "more such events" in told(engine)


def test_paused_time_had_no_tick(engine, clock, brief):
    brief()
    engine.rhythms.pause("brief")
    clock.advance("2d")
    story = told(engine, six(5))
    assert "had no tick at 2027-01-05 06:00 CET: it was paused" in story
    assert "The rhythm is paused until it is resumed." in story


def test_the_nearest_tick_is_found_under_a_schedule_that_has_since_changed(engine, brief):
    brief()
    engine.run_until(six(7))
    engine.rhythms.retime("brief", Every("30d"))
    story = engine.rhythms.explain("brief", six(6).replace(hour=4))
    assert story.intended_at == six(6)
    assert story.sentences[0].startswith("No tick falls at 2027-01-06 05:00 CET")


def test_pruned_history_is_not_mistaken_for_a_pause(make_engine):
    engine = make_engine(retention="2d")
    engine.rhythms.put(Rhythm("brief", Cron("0 5 * * *")))
    engine.run_until(six(25))
    assert "has been pruned" in told(engine, six(6))


def test_bad_questions(engine, brief):
    brief()
    with pytest.raises(NotFound, match='did you mean "brief"'):
        engine.rhythms.explain("breif")
    with pytest.raises(InvalidInput, match="naive"):
        engine.rhythms.explain("brief", six(5).replace(tzinfo=None))
