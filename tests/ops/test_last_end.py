"""`anchor: last_end`."""

from datetime import timedelta
from itertools import pairwise

import pytest

from rhythms import Between, Every, Rhythm, Snooze
from rhythms.model.template import rhythm_from_keys
from tests.schedule.agreement import assert_is_a_value
from tests.support.sql import execute

REST = Every("1h", anchor="last_end")
MINUTE = timedelta(minutes=1)


@pytest.fixture
def at(clock):
    start = clock.now()
    return lambda minutes: start + minutes * MINUTE


def work(engine, minutes, name="work", error=None, **options):
    """Gives "sync" a receptor whose deliveries stay open for `minutes`."""

    @engine.on("sync", name=name, **options)
    def run(signal):
        if (left := signal.actual_at + minutes * MINUTE - engine.clock.now()) > timedelta():
            raise Snooze(left)
        if error:
            raise error


def history(engine, at):
    """The minute of each fire. None may be late, and no tick may be missed."""
    records = engine.rhythms.history("sync")
    assert not any(each.was_catchup or each.missed_count for each in records)
    return sorted((each.actual_at - at(0)) / MINUTE for each in records)


def test_it_is_written_described_and_stored():
    schedule = rhythm_from_keys({"name": "sync", "every": "1h", "anchor": "Last End"}).schedule
    assert (schedule, schedule.describe()) == (REST, "every 1h after the last run has ended")
    assert_is_a_value(schedule)


@pytest.mark.parametrize("error", [None, ValueError("no")])
@pytest.mark.parametrize(("minutes", "fires"), [(10, [60, 130, 200, 270]), (150, [60, 270])])
def test_the_rest_begins_when_the_run_ends(engine, at, minutes, fires, error):
    work(engine, minutes, error=error)
    engine.rhythms.put(Rhythm("sync", REST, catchup="skip"))
    engine.run_until(at(300))
    assert history(engine, at) == fires


def test_it_waits_for_the_slowest_receptor_and_shows_when_it_is_next(engine, at):
    work(engine, 5, "quick")
    work(engine, 20, "slow")
    engine.rhythms.put(Rhythm("sync", REST))
    engine.run_until(at(90))
    assert engine.rhythms.get("sync").next_fire_at == at(140)
    engine.run_until(at(150))
    assert history(engine, at) == [60, 140]


def test_with_no_receptor_it_counts_from_the_fire(engine, at):
    engine.rhythms.put(Rhythm("sync", REST))
    engine.run_until(at(190))
    assert history(engine, at) == [60, 120, 180]


def test_a_cancelled_run_has_ended(engine, at):
    work(engine, 1000)
    engine.rhythms.put(Rhythm("sync", REST))
    engine.run_until(at(200))
    (delivery,) = engine.deliveries.list()
    engine.deliveries.cancel(delivery.id)
    engine.run_until(at(300))
    assert history(engine, at) == [60, 260]


def test_a_held_delivery_is_not_waited_for(engine, database, at):
    work(engine, 1000)
    engine.rhythms.put(Rhythm("sync", REST))
    engine.run_until(at(70))
    execute(database, "UPDATE rhythms_deliveries SET state = 'held', due_at = NULL")
    engine.run_until(at(130))
    assert history(engine, at) == [60, 120]


def test_a_run_by_hand_starts_the_rest_afresh(engine, at):
    work(engine, 10)
    engine.rhythms.put(Rhythm("sync", REST))
    engine.run_until(at(100))
    engine.rhythms.run_now("sync")
    engine.run_until(at(200))
    assert history(engine, at) == [60, 100, 170]


def test_another_process_takes_up_the_run_and_the_rest(make_engine, clock, at):
    first = make_engine()
    work(first, 90)
    first.rhythms.put(Rhythm("sync", REST))
    first.run_until(at(70))
    first.stop()
    clock.set(at(400))
    second = make_engine()
    work(second, 90)
    second.run_until(at(500))
    assert history(second, at) == [60, 460]


@pytest.mark.parametrize("edit", ["pause", "put"])
def test_an_edit_during_a_run_neither_fires_nor_misses(engine, clock, at, edit):
    work(engine, 150)
    engine.rhythms.put(Rhythm("sync", REST))
    engine.run_until(at(70))
    # The stored tick comes while no scheduler looks at it.
    clock.set(at(125))
    if edit == "pause":
        engine.rhythms.pause("sync")
        engine.rhythms.resume("sync")
    else:
        engine.rhythms.put(Rhythm("sync", REST, payload={"new": True}))
    engine.run_until(at(300))
    assert history(engine, at) == [60, 270]


def test_jitter_never_shortens_the_rest_or_misses_a_tick(engine, at):
    work(engine, 5)
    engine.rhythms.put(Rhythm("sync", REST, jitter="30m", catchup="skip", grace="1s"))
    engine.run_until(at(1200))
    fires = history(engine, at)
    assert len(fires) > 11
    assert all(65 <= later - earlier < 95 for earlier, later in pairwise(fires))


def test_it_completes_when_the_rest_would_pass_its_end(engine, at):
    work(engine, 30)
    engine.rhythms.put(Rhythm("sync", Between(REST, ends=at(130))))
    engine.run_until(at(300))
    assert (history(engine, at), engine.rhythms.get("sync").state) == ([60], "completed")


def test_an_end_stamped_by_a_clock_that_ran_ahead_does_not_stall_it(engine, clock, at):
    work(engine, 10)
    engine.rhythms.put(Rhythm("sync", REST))
    engine.run_until(at(65))
    clock.set(at(100_000))
    engine.run_until_idle()
    clock.set(at(66))
    engine.run_until(at(300))
    assert any(66 < minute < 300 for minute in history(engine, at))
