from datetime import datetime, timedelta

import pytest

from rhythms import Deadline, InvalidInput, NotFound, Warn
from tests.conftest import START
from tests.support.sql import execute

MILLISECOND = timedelta(milliseconds=1)


def day(n):
    return START + timedelta(days=n)


def trial(at, **options):
    return Deadline("trial:42", at, "trial.expired", **options)


def test_a_deadline_fires_once_strictly_after_its_instant(engine, received):
    engine.deadlines.arm(trial(day(14), payload={"user": 42}))
    engine.run_until(day(14))
    assert received == []
    assert engine.deadlines.get("trial:42").state == "pending"
    engine.run_until(day(99))
    assert [(s.key, s.payload, s.intended_at, s.actual_at) for s in received] == [
        ("trial:42", {"user": 42}, day(14), day(14) + MILLISECOND)
    ]
    assert (engine.deadlines.list(), engine.deadlines.get("trial:42").state) == ([], "fired")


def test_a_deadline_that_passed_long_ago_fires_at_once(engine, received):
    engine.deadlines.arm(trial(day(-30_000)))
    engine.run_until_idle()
    assert [(s.intended_at, s.was_catchup) for s in received] == [(day(-30_000), True)]


def test_a_value_that_flaps_leaves_one_row(engine, database, received):
    for n in range(200):
        engine.deadlines.arm(trial(day(1 + n % 7)))
    engine.deadlines.arm_many(trial(day(1 + n % 7)) for n in range(10_000))
    counts = "SELECT (SELECT count(*) FROM rhythms_deadlines), (SELECT count(*) FROM rhythms_marks)"
    assert execute(database, counts) == [(1, 0)]
    engine.run_until(day(9))
    assert [s.intended_at for s in received] == [day(4)]


def test_an_instant_that_has_fired_never_fires_again(make_engine):
    received = []
    for at, until in [(1, 2), (1, 3), (4, 5), (1, 90), (1, 91), (4, 92)]:
        engine = make_engine()
        engine.on("trial.*", name="record")(received.append)
        engine.deadlines.arm(trial(day(at)))
        engine.run_until(day(until))
        engine.deadlines.cancel("trial:42")
        engine.close()
    assert engine.signals.list() == []
    assert [s.intended_at for s in received] == [day(1), day(4)]


def test_arming_a_fired_instant_leaves_a_pending_one_alone(engine, received):
    engine.deadlines.arm(trial(day(1)))
    engine.run_until(day(2))
    engine.deadlines.arm(trial(day(5)))
    engine.deadlines.arm(trial(day(1)))
    engine.run_until(day(9))
    assert [s.intended_at for s in received] == [day(1), day(5)]


def test_a_renewal_while_the_engine_is_down_raises_no_alarm(engine, clock, received):
    engine.deadlines.arm(trial(day(1), min_interval="1m"))
    clock.set(day(2))
    engine.deadlines.arm(trial(day(90), min_interval="1m"))
    engine.run_until_idle()
    assert received == []


def test_fires_inside_the_window_are_deferred_and_merged(engine, clock, received):
    def minute(n):
        return START + timedelta(minutes=n)

    for n in (1, 2, 3, 4):
        engine.deadlines.arm(trial(minute(n), payload={"n": n}, min_interval="10m"))
        engine.run_until(minute(n + 0.5))
    engine.deadlines.arm(trial(minute(60), payload={"n": 60}, min_interval="10m"))
    engine.run_until(minute(99))
    assert [
        (s.actual_at - MILLISECOND, s.payload["n"], s.missed_count, s.covers_from) for s in received
    ] == [
        (minute(1), 1, 0, None),
        (minute(11), 4, 2, minute(2)),
        (minute(60), 60, 0, None),
    ]


def warned(at):
    return trial(at, payload={"user": 42}, warn=Warn(["20d", "40d", "30d"], "trial.ending"))


def days_before(received):
    return [(s.name, s.payload.get("seconds_before", 0) / 86_400) for s in received]


def test_warnings_go_out_ahead_under_their_own_name(engine, received):
    engine.deadlines.arm(warned(day(50)))
    engine.run_until(day(60))
    assert days_before(received) == [
        *(("trial.ending", n) for n in (40, 30, 20)),
        ("trial.expired", 0),
    ]
    assert [s.actual_at for s in received[:3]] == [day(10), day(20), day(30)]
    assert received[0].payload["user"] == 42
    assert datetime.fromisoformat(received[0].payload["deadline_at"]) == day(50)


@pytest.mark.parametrize(
    ("left", "expected"), [(19, ("trial.ending", 20)), (-1, ("trial.expired", 0))]
)
def test_a_deadline_first_seen_late_sends_only_what_is_most_urgent(
    engine, received, left, expected
):
    engine.deadlines.arm(warned(day(left)))
    engine.run_until_idle()
    assert days_before(received) == [expected]


def test_flipping_between_two_expiries_sends_each_warning_once(engine, received):
    for n in range(6):
        engine.deadlines.arm(warned(day(35 if n % 2 else 25)))
        engine.run_until_idle()
    assert days_before(received) == [("trial.ending", 30), ("trial.ending", 40)]
    engine.deadlines.arm(warned(day(400)))
    engine.run_until(day(300))
    assert len(received) == 2


def test_cancelling_a_deadline_cancels_its_waiting_delivery(make_engine):
    worker, engine = make_engine(), make_engine()
    worker.on("trial.*", name="down")(print)
    worker.apply()
    engine.deadlines.arm(trial(day(1)))
    assert engine.deadlines.cancel("trial:42") is True
    with pytest.raises(NotFound):
        engine.deadlines.get("trial:42")

    engine.deadlines.arm(trial(day(1)))
    engine.run_until(day(2))
    assert engine.deadlines.cancel("trial:42") is False
    assert [d.state for d in engine.deliveries.list()] == ["cancelled"]


def test_a_corrupt_deadline_does_not_stop_the_others(engine, database, received, trouble):
    engine.deadlines.arm_many([warned(day(30)), Deadline("other", day(-1), "other.due")])
    execute(database, "UPDATE rhythms_deadlines SET warn = '[' WHERE key = 'trial:42'")
    engine.run_until_idle()
    assert [s.key for s in received] == ["other"]
    assert [s.payload["key"] for s in trouble] == ["trial:42"]


def test_a_naive_instant_and_a_warning_that_passes_for_the_expiry_are_refused():
    with pytest.raises(InvalidInput, match="naive"):
        trial(START.replace(tzinfo=None))
    with pytest.raises(InvalidInput, match="a signal of their own"):
        trial(START, warn=Warn(["1d"], "trial.expired"))


def test_an_instant_that_means_never_can_be_armed_and_listed(engine):
    never = datetime.max.replace(tzinfo=START.tzinfo)
    engine.deadlines.arm(trial(never))
    engine.run_until_idle()
    assert [(each.at, each.state) for each in engine.deadlines.list()] == [(never, "pending")]
