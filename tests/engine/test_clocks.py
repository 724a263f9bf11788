from datetime import UTC, datetime, timedelta

import pytest

from rhythms import Conflict, Cron, Every, Rhythm
from tests.conftest import START


def hours(n):
    return START + timedelta(hours=n)


def test_a_step_back_never_repeats_a_tick(engine, clock, received):
    engine.rhythms.put(Rhythm("hourly", Cron("0 * * * *")))
    engine.run_until(hours(2))
    clock.set(hours(0.5))
    engine.rhythms.pause("hourly")
    engine.rhythms.resume("hourly")
    engine.run_until(hours(3))
    assert [s.intended_at for s in received] == [hours(1), hours(2), hours(3)]


@pytest.mark.parametrize("reboot", [False, True])
def test_a_clock_set_a_year_ahead_and_corrected_carries_on(engine, clock, received, reboot):
    engine.rhythms.put(Rhythm("hourly", Cron("0 * * * *")))
    engine.run_until(hours(1))
    clock.advance("365d")
    engine.run_until_idle()
    engine.rhythms.put(Rhythm("made.meanwhile", Every("2h")))
    if reboot:
        engine.stop()
    clock.set(hours(2.5))
    engine.run_until(hours(5))
    assert [(s.rhythm, s.intended_at) for s in received[2:]] == [
        ("hourly", hours(3)),
        ("hourly", hours(4)),
        ("made.meanwhile", hours(4.5)),
        ("hourly", hours(5)),
    ]
    # Of the year that was written off, only the tick that really passed stays missed.
    assert sum(r.missed_count for r in engine.rhythms.history("hourly")) == 1
    assert engine.health().healthy


def test_a_retry_stamped_during_a_jump_becomes_due(engine, clock):
    calls = []

    @engine.on("job", retries=1)
    def flaky(signal):
        calls.append(signal)
        assert len(calls) > 1

    engine.emit("job")
    clock.advance("365d")
    engine.run_until_idle()
    clock.set(hours(1))
    engine.run_until_idle()
    assert [d.state for d in engine.deliveries.list()] == ["succeeded"]


def test_a_host_that_boots_in_1970_waits_and_says_so(engine, clock, received):
    engine.rhythms.put(Rhythm("hourly", Cron("0 * * * *")))
    engine.run_until(hours(1))
    engine.stop()
    clock.set(datetime(1970, 1, 1, 0, 1, tzinfo=UTC))
    engine.run_until(clock.now() + timedelta(hours=3))
    assert len(received) == 1
    assert "the clock has gone back" in engine.health().problems[0]

    clock.set(hours(2))
    engine.run_until_idle()
    assert [(s.intended_at, s.missed_count) for s in received[1:]] == [(hours(2), 0)]
    assert engine.health().healthy


def test_history_is_pruned_but_for_the_last_fires_and_what_failed(engine, clock):
    @engine.scheduled(Every("1d"))
    def daily(signal):
        assert signal.intended_at != hours(48)

    engine.rhythms.put(Rhythm("rare", Every("20d")))
    engine.run_until(hours(24 * 60))
    kept = [(r.intended_at - START).days for r in engine.rhythms.history("daily")]
    assert kept == [*range(60, 29, -1), 2]
    assert len(engine.rhythms.history("rare")) == 3
    assert len(engine.deliveries.list()) == len(kept)

    with pytest.raises(Conflict, match="has been pruned"):
        engine.rhythms.backfill("daily", START, hours(24))
    assert engine.rhythms.backfill("daily", START, hours(24), force=True) == [hours(24)]

    (failed,) = engine.deliveries.list(state="failed")
    engine.deliveries.cancel(failed.id)
    engine.run_until(hours(24 * 92))
    assert min(r.intended_at for r in engine.rhythms.history("daily")) == hours(24 * 62)


def test_weekly_deploys_still_prune(make_engine, clock):
    for _ in range(4):
        engine = make_engine(retention="14d")
        for _ in range(3):
            engine.emit("noise")
        clock.advance("6d")
        engine.run_until_idle()
        engine.close()
    assert len(engine.signals.list()) == 6


def test_pruning_works_through_a_large_burst_in_batches(make_engine, clock):
    engine = make_engine(retention="1h")
    engine.rhythms.put(Rhythm("dense", Every("1s"), catchup="all", catchup_limit=1_200))
    clock.advance("1200s")
    engine.run_until_idle()
    engine.rhythms.pause("dense")
    engine.run_until(hours(2))
    assert len(engine.rhythms.history("dense")) == 10


def test_pruning_pauses_for_a_day_after_a_long_jump(engine, clock):
    engine.emit("precious")
    engine.run_until_idle()
    clock.advance("365d")
    engine.run_until(clock.now() + timedelta(hours=23))
    assert len(engine.signals.list()) == 1
    engine.run_until(clock.now() + timedelta(hours=2))
    assert engine.signals.list() == []


def test_a_retired_receptors_deliveries_are_cancelled_when_retention_ends(make_engine, clock):
    old, new = make_engine(), make_engine()
    old.on("a", name="legacy")(print)
    old.emit("a")
    new.on("b", name="modern")(print)
    new.run_until(hours(24 * 29))
    assert [d.state for d in new.deliveries.list()] == ["waiting"]
    new.run_until(hours(24 * 31))
    assert [d.state for d in new.deliveries.list()] == ["cancelled"]
