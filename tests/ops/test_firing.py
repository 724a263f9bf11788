import threading
from datetime import UTC, datetime, timedelta

import pytest

from rhythms import At, Cron, Every, InvalidInput, Period, Rhythm, tick_id
from tests.conftest import START
from tests.support.sql import execute

SIX = Cron("0 6 * * *")
POLICIES = ["fire_once", "coalesce", "skip", "all"]


def at(day, hour=6, minute=0, second=0):
    return datetime(2027, 1, day, hour, minute, second, tzinfo=UTC)


def test_a_tick_fires_at_its_instant_and_not_before(engine, clock, received):
    engine.rhythms.put(Rhythm("brief", SIX, signal="brief.due", payload={"to": "zoë"}))
    clock.set(at(5) - timedelta(microseconds=1))
    engine.run_until_idle()
    assert received == []

    clock.set(at(5))
    engine.run_until_idle()
    (signal,) = received
    assert (signal.name, signal.rhythm, signal.payload) == ("brief.due", "brief", {"to": "zoë"})
    assert (signal.intended_at, signal.actual_at, signal.was_catchup) == (at(5), at(5), False)
    assert signal.id == tick_id("default", "brief", at(5))
    status = engine.rhythms.get("brief")
    assert (status.last_fired_at, status.next_fire_at) == (at(5), at(6))


def test_an_interval_fires_on_its_grid(engine, received):
    engine.rhythms.put(Rhythm("pulse", Period("interval:60")))
    engine.run_until(START + timedelta(seconds=300))
    assert [(s.actual_at - START).total_seconds() for s in received] == [60, 120, 180, 240, 300]


def test_lateness_does_not_accumulate(engine, clock, received):
    engine.rhythms.put(Rhythm("pulse", Every("60s")))
    for _ in range(3):
        clock.advance("67s")
        engine.run_until_idle()
    assert [(s.intended_at - START).total_seconds() for s in received] == [60, 120, 180]


def test_an_interval_from_the_last_run_counts_from_each_actual_fire(engine, clock, received):
    engine.rhythms.put(Rhythm("poll", Every("1h", anchor="last_run")))
    clock.advance("5h10m")
    engine.run_until_idle()
    assert [(s.was_catchup, s.missed_count) for s in received] == [(True, 0)]
    assert engine.rhythms.get("poll").next_fire_at == clock.now() + timedelta(hours=1)

    clock.advance("20m")
    engine.rhythms.run_now("poll")
    assert engine.rhythms.get("poll").next_fire_at == clock.now() + timedelta(hours=1)


def test_three_days_asleep_give_one_late_brief(engine, clock, received, trouble):
    engine.rhythms.put(Rhythm("brief", SIX))
    clock.advance("3d")
    engine.run_until_idle()
    assert [(s.intended_at, s.was_catchup, s.missed_count) for s in received] == [(at(7), True, 2)]
    (record,) = engine.rhythms.history("brief")
    assert (record.missed_count, record.covers_from, record.success) == (2, at(5), True)
    assert [(s.name, s.payload["missed_count"]) for s in trouble] == [("rhythms.missed", 2)]


@pytest.mark.parametrize("catchup", POLICIES)
def test_a_tick_within_grace_fires_under_every_policy(engine, clock, received, catchup):
    clock.set(at(4, 15, 59, 59))
    engine.rhythms.put(Rhythm("tea", Cron("0 16 * * *"), catchup=catchup))
    clock.set(at(4, 16, 0, 16))
    engine.run_until_idle()
    assert [(s.actual_at, s.was_catchup) for s in received] == [(at(4, 16, 0, 16), False)]


@pytest.mark.parametrize(
    ("schedule", "options", "late", "fires"),
    [
        (Cron("0 3 * * *"), {}, "36s", True),
        (Cron("0 3 * * *"), {}, "15m", True),
        (Cron("0 3 * * *"), {}, "15m1s", False),
        (Cron("0 3 * * *"), {"grace": "30s"}, "36s", False),
        (Cron("0 3 * * *"), {"catchup_window": "35s"}, "36s", False),
        (Cron("0 * * * *"), {}, "6m", True),
        (Cron("0 * * * *"), {}, "6m1s", False),
        (Cron("0 * * * *"), {}, "30m", False),
        (Cron("* * * * *"), {}, "36s", False),
        (At(at(5, 3)), {}, "15m", True),
    ],
)
def test_skip_with_no_stated_grace_does_not_lose_a_run_to_a_reboot(
    engine, clock, received, schedule, options, late, fires
):
    clock.set(at(5, 2, 59, 55))
    engine.rhythms.put(Rhythm("backup", schedule, catchup="skip", **options))
    clock.set(at(5, 3))
    clock.advance(late)
    engine.run_until_idle()
    assert [(s.intended_at, s.was_catchup) for s in received] == [(at(5, 3), True)] * fires
    assert sum(r.missed_count for r in engine.rhythms.history("backup")) == (not fires)


@pytest.mark.parametrize(
    ("options", "signals", "history"),
    [
        ({"catchup": "fire_once"}, [(9, 4, None)], [(9, 4, True)]),
        ({"catchup": "coalesce"}, [(9, 4, 5)], [(9, 4, True)]),
        ({"catchup": "skip"}, [], [(9, 5, False)]),
        ({"catchup": "skip", "grace": "7h"}, [(9, 4, None)], [(9, 4, True)]),
        (
            {"catchup": "all"},
            [(d, 0, None) for d in range(5, 10)],
            [(d, 0, True) for d in range(5, 10)],
        ),
        (
            {"catchup": "all", "catchup_limit": 2},
            [(8, 3, None), (9, 0, None)],
            [(8, 3, True), (9, 0, True)],
        ),
        (
            {"catchup": "all", "catchup_window": "2d"},
            [(8, 3, None), (9, 0, None)],
            [(8, 3, True), (9, 0, True)],
        ),
        (
            {"catchup": "coalesce", "catchup_window": "2d"},
            [(9, 4, 8)],
            [(7, 3, False), (9, 1, True)],
        ),
        *[({"catchup": each, "catchup_window": "1h"}, [], [(9, 5, False)]) for each in POLICIES],
    ],
)
def test_each_policy_accounts_for_five_ticks(engine, clock, received, options, signals, history):
    engine.rhythms.put(Rhythm("brief", SIX, **options))
    clock.advance("5d")
    engine.run_until_idle()
    assert [
        (s.intended_at.day, s.missed_count, s.covers_from and s.covers_from.day) for s in received
    ] == signals
    records = engine.rhythms.history("brief")[::-1]
    assert [(r.intended_at.day, r.missed_count, bool(r.signal_id)) for r in records] == history
    assert sum(r.missed_count + bool(r.signal_id) for r in records) == 5
    assert engine.rhythms.get("brief").next_fire_at == at(10)


def test_coalesced_ticks_are_not_trouble(engine, clock, trouble):
    engine.rhythms.put(Rhythm("brief", SIX, catchup="coalesce"))
    clock.advance("5d")
    engine.run_until_idle()
    assert trouble == []
    assert engine.rhythms.history("brief")[0].coalesced


def test_a_jump_of_fifty_years_gives_one_signal_and_the_exact_count(engine, clock, received):
    engine.rhythms.put(Rhythm("pulse", Every("5s")))
    clock.set(START.replace(year=2077))
    engine.run_until_idle()
    assert [s.missed_count for s in received] == [(clock.now() - START).total_seconds() // 5 - 1]


def test_a_one_time_rhythm_completes(engine, clock, received):
    engine.rhythms.put(Rhythm("launch", At(at(5))))
    engine.run_until(at(9))
    assert [s.intended_at for s in received] == [at(5)]
    assert engine.rhythms.get("launch").state == "completed"
    engine.rhythms.put(Rhythm("launch", At(at(5))))
    with pytest.raises(InvalidInput, match="it is now 2027-01-09T06:00:00"):
        engine.rhythms.put(Rhythm("launch", At(at(6))))


def test_a_rhythm_that_can_never_fire_is_refused(engine):
    with pytest.raises(InvalidInput, match="would never fire"):
        engine.rhythms.put(Rhythm("never", Cron("0 0 30 2 *")))
    assert engine.rhythms.list() == []


def test_listing_a_due_rhythm_leaves_it_due(engine, clock, received):
    engine.rhythms.put(Rhythm("brief", SIX))
    clock.set(at(5))
    assert [each.next_fire_at for each in engine.rhythms.list()] == [at(5)]
    engine.run_until_idle()
    assert len(received) == 1


def test_jitter_is_each_ticks_own_and_survives_reboots(make_engine, clock):
    rhythm, received = Rhythm("spread", SIX, jitter="12h"), []
    while clock.now() < at(9, 20):
        engine = make_engine()
        engine.on("spread", name="record")(received.append)
        engine.rhythms.put(rhythm)
        engine.run_until(clock.now() + timedelta(hours=8))
        engine.close()
    assert [s.intended_at for s in received] == [at(day) for day in range(5, 10)]
    assert all(s.id == tick_id("default", "spread", s.intended_at) for s in received)
    delays = {s.actual_at - s.intended_at for s in received}
    assert len(delays) == 5
    assert all(timedelta(0) <= delay < timedelta(hours=12) for delay in delays)
    assert not any(s.was_catchup for s in received)


def test_jitter_never_reaches_the_next_tick(engine, received):
    engine.rhythms.put(Rhythm("spread", Every("1m"), jitter="1h"))
    engine.run_until(START + timedelta(minutes=21))
    assert [(s.intended_at - START).seconds // 60 for s in received] == list(range(1, 21))


@pytest.mark.parametrize("rubbish", ["'{'", "'[]'", """'{"kind": "cron"}'"""])
def test_a_corrupt_row_is_quarantined_and_the_others_fire(
    engine, database, clock, received, trouble, rubbish
):
    engine.rhythms.put_many(Rhythm(name, SIX) for name in "abc")
    execute(database, f"UPDATE rhythms_rhythms SET schedule = {rubbish} WHERE name = 'b'")
    clock.set(at(5))
    engine.run_until_idle()
    assert sorted(s.rhythm for s in received) == ["a", "c"]
    status = engine.rhythms.get("b")
    assert status.state == "quarantined"
    assert "corrupt" in status.reason
    assert [(s.name, s.payload["rhythm"]) for s in trouble] == [("rhythms.quarantined", "b")]
    assert engine.rhythms.resume("b").next_fire_at == at(6)


def test_a_kind_from_a_newer_release_is_left_to_other_replicas(engine, database, clock, received):
    engine.rhythms.put_many(Rhythm(name, SIX) for name in "ab")
    execute(
        database, """UPDATE rhythms_rhythms SET schedule = '{"kind":"tide"}' WHERE name = 'a'"""
    )
    clock.set(at(5))
    engine.run_until_idle()
    assert [s.rhythm for s in received] == ["b"]
    assert (engine.rhythms.get("a").state, engine.rhythms.get("a").next_fire_at) == (
        "active",
        at(5),
    )
    assert 'cannot evaluate the rhythm "a"' in engine.health().problems[0]


def test_a_burst_larger_than_a_batch_fires_each_once(engine, clock, received):
    engine.rhythms.put_many(Rhythm(f"digest.{n}", SIX, payload={"n": n}) for n in range(2_500))
    clock.set(at(5))
    engine.run_until_idle()
    assert sorted(s.payload["n"] for s in received) == list(range(2_500))


def test_a_large_payload_arrives_whole(engine, clock, received):
    payload = {"text": 'é\\"\x00' * 50_000}
    engine.rhythms.put(Rhythm("big", SIX, payload=payload))
    engine.run_until(at(5))
    assert [s.payload for s in received] == [payload]


def test_a_wait_that_the_machine_sleeps_through_ends_on_waking(engine, clock):
    fired = threading.Event()
    engine.scheduled(Every("8h"), name="shift")(lambda signal: fired.set())
    with engine:
        clock.advance("9h")
        assert fired.wait(20)


def test_operators_can_query_the_views(engine, database, clock):
    engine.rhythms.put(Rhythm("brief", Period("daily", "06:00", "Europe/Berlin"), payload={"a": 1}))
    clock.advance("2d")
    engine.run_until_idle()
    columns = "template_name, period, phase, timezone, signal_payload, catchup_policy, state"
    assert execute(database, f"SELECT {columns} FROM rhythm_instances") == [
        ("brief", "daily", "06:00", "Europe/Berlin", '{"a":1}', "fire_once", "active")
    ]
    ((intended, late, missed),) = execute(
        database, "SELECT intended_at, was_catchup, missed_count FROM rhythm_fires"
    )
    assert (datetime.fromisoformat(str(intended)), late, missed) == (at(6, 5), True, 1)
