"""What many rhythms, receptors or runs share in one transaction changes nothing for any of them."""

import threading
from collections import Counter
from contextlib import contextmanager
from datetime import timedelta

from rhythms import Cron, Rhythm
from rhythms.engine import journal
from rhythms.model.errors import Outage
from rhythms.model.receptor import EventKind, current_attempt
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

    @contextmanager
    def unsure(store, *arguments, **options):
        with write(store, *arguments, **options) as tx:
            yield tx
        if vars(recording) and faults:
            raise faults.pop()

    monkeypatch.setattr(Store, "write", unsure)
    monkeypatch.setattr(journal, "RETRY_INTERVAL", 0)

    @engine.on("go")
    def work(signal):
        together.wait(30)
        recording.now = True
        for step in "abc":
            current_attempt.get().record(EventKind.STEP_SUCCEEDED, step)

    for _ in range(8):
        engine.emit("go")
    engine.run_until_idle()

    assert not faults
    journals = [engine.deliveries.journal(each.id) for each in engine.deliveries.list("succeeded")]
    assert [[event.step for event in each] for each in journals] == [["a", "b", "c"]] * 8
