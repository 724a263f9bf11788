"""What many rhythms, receptors or runs share in one transaction changes nothing for any of them."""

import threading
from collections import Counter
from contextlib import contextmanager
from datetime import timedelta
from enum import Enum

import pytest

from rhythms import Cron, Deadline, Retry, Rhythm, Snooze
from rhythms.engine import journal_buffer
from rhythms.model.attempt import active_attempt
from rhythms.model.errors import Outage
from rhythms.model.receptor import EventKind
from rhythms.ops import claim as claiming
from rhythms.store.deliveries import Deliveries
from rhythms.store.store import Store
from tests.conftest import START

HOURLY = Cron("0 * * * *")


def test_rhythms_on_one_schedule_each_follow_their_own_policy_and_position(engine, clock, received):
    def put(*names, **options):
        engine.rhythms.put_many(Rhythm(name, HOURLY, **options) for name in names)

    put("once.1", "once.2")
    put("all.1", "all.2", catchup="all")
    put("skip.1", "skip.2", catchup="skip")
    clock.advance("1h")
    put("younger")
    clock.advance("2h10m")
    engine.run_until_idle()

    assert Counter((signal.rhythm, signal.missed_count) for signal in received) == {
        ("once.1", 2): 1,
        ("once.2", 2): 1,
        ("all.1", 0): 3,
        ("all.2", 0): 3,
        ("younger", 1): 1,
    }
    assert len({signal.id for signal in received}) == 9
    for name in ("skip.1", "skip.2"):
        assert [each.missed_count for each in engine.rhythms.history(name)] == [3]


def test_rhythms_that_fire_together_keep_their_own_jitter(engine, clock):
    engine.rhythms.put_many(Rhythm(f"r{n}", HOURLY, jitter="30m") for n in range(20))
    clock.advance("1h45m")
    engine.run_until_idle()
    waits = {each.next_fire_at - START for each in engine.rhythms.list()}
    assert len(waits) == 20
    assert all(timedelta(hours=2) <= wait < timedelta(hours=2.5) for wait in waits)


def test_hundreds_of_receptors_each_get_their_own_signals_in_order(engine):
    got = {number: [] for number in range(300)}
    for number, signals in got.items():
        engine.on(["all", f"only.{number}"], name=f"r{number}", concurrency=1)(signals.append)
    engine.emit("all")
    for number in got:
        engine.emit(f"only.{number}")
    engine.run_until_idle()
    for number, signals in got.items():
        assert [signal.name for signal in signals] == ["all", f"only.{number}"]


def test_events_whose_commit_seemed_to_fail_are_recorded_once(engine, monkeypatch):
    write, together, recording = Store.write, threading.Barrier(8), threading.local()
    faults = [Outage("the connection was lost after the commit")] * 10

    autocommit = Store.autocommit

    def lose_the_answer():
        if vars(recording) and faults:
            raise faults.pop()

    @contextmanager
    def unsure(store, *arguments, **options):
        with write(store, *arguments, **options) as tx:
            yield tx
        lose_the_answer()

    def unsure_statement(store, statement):
        return autocommit(store, lambda tx: (statement(tx), lose_the_answer())[0])

    monkeypatch.setattr(Store, "write", unsure)
    monkeypatch.setattr(Store, "autocommit", unsure_statement)
    monkeypatch.setattr(journal_buffer, "JOURNAL_RETRY_INTERVAL", 0)

    @engine.on("go")
    def work(signal):
        together.wait(30)
        recording.now = True
        for step in "abc":
            active_attempt.get().record(EventKind.STEP_SUCCEEDED, step)

    for _ in range(8):
        engine.emit("go")
    engine.run_until_idle()

    assert not faults
    journals = [engine.deliveries.journal(each.id) for each in engine.deliveries.list("succeeded")]
    assert [[event.step for event in each] for each in journals] == [["a", "b", "c"]] * 8


def test_many_receptors_with_long_backlogs_are_not_all_read_at_once(engine, monkeypatch):
    # With real payloads, one statement over them all is more than SQLite can return.
    due, pages, got = Deliveries.due, [], []

    def counted(deliveries, limits):
        found = due(deliveries, limits)
        pages.append(sum(map(len, found.values())))
        return found

    monkeypatch.setattr(Deliveries, "due", counted)
    monkeypatch.setattr(claiming, "LARGEST_PAGE", 50)
    monkeypatch.setattr(claiming, "LARGEST_ROUND", 100)
    for number in range(6):
        engine.on("go", name=f"r{number}", overlap="latest")(got.append)
    for number in range(150):
        engine.emit("go", {"number": number})
    engine.run_until_idle()
    assert [signal.payload for signal in got] == [{"number": 149}] * 6
    assert max(pages) <= 100


def test_a_member_of_an_enumeration_names_by_its_value_alone_or_in_a_batch(engine, clock, received):
    names = Enum("Names", {each.upper(): each for each in ("a", "b", "c", "due")}, type=str)
    engine.rhythms.put(Rhythm(names.A, HOURLY, signal=names.DUE))
    engine.rhythms.put_many(Rhythm(each, HOURLY, signal=names.DUE) for each in (names.B, names.C))
    engine.deadlines.arm(Deadline(names.A, START, names.DUE))
    assert engine.emit(names.DUE, key=names.B) == engine.emit("due", key="b")
    clock.advance("1h")
    engine.run_until_idle()
    assert sorted((each.name, each.rhythm or "", each.key or "") for each in received) == [
        ("due", "", "a"),
        ("due", "", "b"),
        *[("due", name, "") for name in "abc"],
    ]
    assert engine.rhythms.get(names.A).name == engine.deadlines.get(names.A).key == "a"


def test_a_deadline_whose_key_is_of_an_enumeration_is_cancelled_with_its_retries(engine):
    key = Enum("Keys", {"TRIAL": "trial"}, type=str).TRIAL
    engine.on("due", name="failing", retries=1)(lambda signal: 1 / 0)
    engine.deadlines.arm(Deadline(key, START - timedelta(seconds=1), "due"))
    engine.run_until_idle()
    engine.deadlines.cancel(key)
    assert [each.state for each in engine.deliveries.list()] == ["cancelled"]


@pytest.mark.parametrize("wait", [Snooze("3000000d"), Retry("not now", after="3000000d")])
def test_a_wait_past_the_calendars_end_holds_up_no_other_outcome(engine, received, wait):
    @engine.on("go")
    def put_off(signal):
        raise wait

    engine.emit("go")
    engine.run_until_idle()
    assert len(received) == 1
    assert [each.due_at.year for each in engine.deliveries.list(receptor="put_off")] == [9999]
