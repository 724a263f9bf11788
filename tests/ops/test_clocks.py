from datetime import UTC, datetime, timedelta

import pytest

from rhythms import Conflict, Cron, Deadline, Every, Rhythm, Snooze, Step, Warn, Workflow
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


@pytest.mark.parametrize("ahead", [6, 120])
def test_a_clock_that_is_ahead_for_a_minute_loses_no_tick(engine, clock, received, ahead):
    engine.rhythms.put(Rhythm("often", Cron("*/2 * * * *")))
    engine.run_until_idle()
    clock.advance(f"{ahead}m")
    engine.run_until(clock.now() + timedelta(seconds=59))
    clock.set(START + timedelta(minutes=1))
    engine.run_until(hours(3))
    assert sorted(s.intended_at for s in received) == [
        START + timedelta(minutes=n) for n in range(2, 181, 2)
    ]
    assert sum(r.missed_count for r in engine.rhythms.history("often")) == 0
    assert engine.health().healthy


def test_a_wrong_year_is_taken_back_after_many_restarts(engine, clock, received):
    engine.rhythms.put(Rhythm("hourly", Cron("0 * * * *")))
    for gap in ["365d"] + ["10m"] * 60:
        clock.advance(gap)
        engine.run_until_idle()
    clock.set(hours(11.5))
    engine.run_until(hours(12))
    assert received[-1].intended_at == hours(12)


def test_a_short_jump_hurries_only_the_retry_that_was_set_during_it(engine, clock):
    calls = []

    @engine.on(["before", "during"], retries=1, backoff="30m")
    def flaky(signal):
        calls.append(signal.name)
        raise OSError

    engine.emit("before")
    engine.run_until_idle()
    clock.advance("10m")
    engine.emit("during")
    engine.run_until_idle()
    engine.emit("during")
    clock.set(START + timedelta(minutes=1))
    engine.run_until_idle()
    assert calls == ["before", "during", "during", "during"]


@pytest.mark.parametrize("armed_during_the_jump", [False, True])
def test_a_min_interval_that_began_in_2037_holds_nothing_back(
    engine, clock, received, armed_during_the_jump
):
    def arm(at):
        warn = Warn(["10m"], "ending")
        engine.deadlines.arm(Deadline("lease", at, "ended", min_interval="1h", warn=warn))

    arm(hours(1))
    engine.run_until_idle()
    clock.set(START.replace(year=2037))
    engine.run_until_idle()
    if armed_during_the_jump:
        arm(hours(0.5))
    clock.set(START + timedelta(minutes=1))
    engine.run_until_idle()
    if not armed_during_the_jump:
        arm(hours(0.5))
    engine.run_until(hours(0.51))
    assert [(s.name, s.actual_at.replace(microsecond=0)) for s in received[1:]] == [
        ("ending", hours(0.5) - timedelta(minutes=10)),
        ("ended", hours(0.5)),
    ]


def test_a_success_in_2037_does_not_hide_that_a_rhythm_is_overdue(engine, clock, trouble):
    @engine.scheduled(Cron("0 * * * *"), expect_success_within="3h")
    def backup(signal):
        assert signal.actual_at.year == 2037

    engine.run_until_idle()
    clock.set(START.replace(year=2037))
    engine.run_until_idle()
    clock.set(hours(0.5))
    engine.run_until(hours(4))
    overdue = [s.actual_at for s in trouble if s.name == "rhythms.overdue"]
    assert hours(3.5) in overdue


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


def test_a_retired_receptors_deliveries_are_held_past_retention(make_engine, clock):
    old, new = make_engine(), make_engine()
    old.on("a", name="legacy")(print)
    old.emit("a")
    new.on("b", name="modern")(print)
    new.run_until(hours(24 * 31))
    assert [d.state for d in new.deliveries.list()] == ["held"]


IN_2037 = datetime(2037, 6, 1, 14, 20, tzinfo=UTC)
IN_2038 = datetime(2038, 1, 1, tzinfo=UTC)


def begin_in_2037(engine, clock):
    engine.run_until_idle()
    clock.set(IN_2037)
    engine.emit("go")
    engine.run_until_idle()


@pytest.mark.parametrize(
    ("sleep", "wakes"),
    [
        ("3h", hours(4)),
        ({"until": f"{hours(6):%H:%M}", "timezone": "UTC"}, hours(6)),
        ({"until": IN_2038}, IN_2038),
    ],
)
def test_a_sleep_that_began_in_2037_begins_again(engine, clock, sleep, wakes):
    woke = []
    steps = [Step(name="nap", sleep=sleep), Step(name="up", call=lambda: woke.append(clock.now()))]
    engine.include(Workflow(name="job", on="go", steps=steps))
    begin_in_2037(engine, clock)
    clock.set(hours(1))
    engine.run_until_idle()
    assert [run.due_at for run in engine.deliveries.list()] == [wakes]
    engine.run_until(hours(7))
    assert woke == ([] if wakes == IN_2038 else [wakes])


@pytest.mark.parametrize("in_a_step", [False, True])
@pytest.mark.parametrize(("until", "wakes"), [("3h", hours(4)), (IN_2038, IN_2038)])
def test_so_does_a_snooze(engine, clock, until, wakes, in_a_step):
    def later(signal):
        raise Snooze(until)

    if in_a_step:
        engine.include(Workflow(name="job", on="go", steps=[Step(name="ask", call=later)]))
    else:
        engine.on("go")(later)
    begin_in_2037(engine, clock)
    clock.set(hours(1))
    engine.run_until_idle()
    assert [run.due_at for run in engine.deliveries.list()] == [wakes]


def test_a_sleep_that_began_before_the_jump_keeps_its_end(engine, clock):
    engine.include(Workflow(name="job", on="go", steps=[Step(name="nap", sleep="3h")]))
    engine.emit("go")
    engine.run_until_idle()
    clock.set(hours(2))
    engine.run_until_idle()
    clock.set(hours(1))
    engine.run_until_idle()
    assert [run.due_at for run in engine.deliveries.list()] == [hours(3)]


def test_runs_that_were_held_in_2037_go_on_when_their_code_is_back(make_engine, clock):
    def boot(name, on):
        engine = make_engine()
        engine.include(Workflow(name=name, on=on, steps=[Step(name="nap", sleep="3h")]))
        return engine

    engine = boot("job", "go")
    begin_in_2037(engine, clock)
    engine.emit("go")
    engine.stop()
    engine = boot("other", "else")
    engine.run_until_idle()
    assert [run.state for run in engine.deliveries.list()] == ["held", "held"]
    clock.set(hours(1))
    engine.run_until_idle()
    engine.stop()
    engine = boot("job", "go")
    engine.run_until_idle()
    assert [run.due_at for run in engine.deliveries.list()] == [hours(4), hours(4)]
