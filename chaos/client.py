"""The application's side of a run, all through the public API: asking, then reading history."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Any

from chaos.checker import Ending, Record
from chaos.instants import MICROSECOND, to_datetime, to_micros
from chaos.ledger import now
from chaos.orders import FULFIL, KEYED, PAID, Order
from chaos.task_checker import Outcome
from chaos.workload import SECOND, Promise, Workload
from rhythms import Between, DatabaseError, Deadline, Engine, Every, ManualClock, NotFound, Rhythm

PAGE = 1_000
# A delivery that is told to wait longer counts as lost.
LONGEST_BACKOFF = 180 * SECOND


def submit(url: str, workload: Workload) -> None:
    """Put the rhythms and arm the deadlines."""
    # However long this takes, the rhythms count from before their first ticks.
    clock = ManualClock(to_datetime(workload.start - 1))
    with closing(Engine(url, clock=clock)) as engine:
        engine.deadlines.arm_many(_deadline(each, each.at) for each in workload.promises)
        engine.rhythms.put_many(
            Rhythm(
                beat.name,
                Between(
                    Every(beat.step * MICROSECOND),
                    to_datetime(beat.ticks[0]),
                    to_datetime(beat.ticks[-1]),
                ),
                beat.signal,
                {"end": workload.end},
                catchup=beat.catchup,
                grace="2s",
            )
            for beat in workload.beats
        )


def edit_deadlines(engine: Engine, workload: Workload, stopped: Callable[[], bool]) -> None:
    """Move and cancel deadlines as their times come, trying each until it is confirmed."""
    waiting = [each for each in workload.promises if each.edit_at is not None]
    while waiting and not stopped():
        due = [each for each in waiting if each.edit_at and each.edit_at <= now()]
        with suppress(DatabaseError):
            if moving := [each for each in due if each.moved_to]:
                engine.deadlines.arm_many(_deadline(each, each.moved_to or 0) for each in moving)
                for each in moving:
                    each.edited_at = now()
            for each in due:
                if each.moved_to is None:
                    engine.deadlines.cancel(each.key)
                    each.edited_at = now()
        waiting = [each for each in waiting if each.edited_at is None]
        time.sleep(0.1)


def enqueue(tasks: Mapping[str, Any], orders: Sequence[Order], stopped: Callable[[], bool]) -> None:
    """Enqueue calls as their times come, trying each until it is confirmed."""
    for order in orders:
        task = tasks[order.task].using(
            key=order.tenant if order.task == KEYED else None, delay=order.delay / SECOND or None
        )
        time.sleep(max(order.at - now(), 0) / SECOND)
        while order.call_id is None and not stopped():
            order.asked_at = now()
            try:
                order.call_id = task.enqueue(order.number, order.tenant).id
                order.confirmed_at = now()
            except DatabaseError:
                time.sleep(0.1)


def pay(engine: Engine, orders: Sequence[Order], stopped: Callable[[], bool]) -> None:
    """Emit the signal that each run waits for, once its enqueue is confirmed."""
    unpaid = {each.number: each for each in orders if each.task == FULFIL}
    while unpaid and not stopped():
        for order in list(unpaid.values()):
            if order.confirmed_at and order.confirmed_at + order.paid_after <= now():
                with suppress(DatabaseError):
                    engine.emit(PAID, {"number": order.number})
                    del unpaid[order.number]
        time.sleep(0.01)


def work_left(engine: Engine) -> int:
    """How many rhythms, deadlines and deliveries are not yet done with."""
    pending = engine.rhythms.count()["active"] + engine.deadlines.count()
    # Deliveries are counted last, so that a fire between the looks is not overlooked.
    deliveries = engine.deliveries.count()
    return pending + sum(count for state, count in deliveries.items() if state != "failed")


def is_backing_off(engine: Engine) -> bool:
    """Whether a delivery waits for a later instant, as one does after repeated crashes."""
    retrying = engine.deliveries.list("retrying", limit=PAGE)
    return any(
        each.due_at and 0 < to_micros(each.due_at) - now() < LONGEST_BACKOFF for each in retrying
    )


def read_history(engine: Engine, workload: Workload) -> list[Record]:
    """Every fire and run of misses."""
    records = [
        Record(
            beat.name,
            beat.signal,
            each.signal_id,
            to_micros(each.intended_at),
            to_micros(each.actual_at),
            each.missed_count,
            to_micros(each.covers_from or each.intended_at),
        )
        for beat in workload.beats
        for each in _pages(partial(engine.rhythms.history, beat.name), "intended_at")
    ]
    for name in {each.signal for each in workload.promises}:
        for signal in _pages(partial(engine.signals.list, name), "id"):
            at, fired_at = to_micros(signal.intended_at), to_micros(signal.actual_at)
            records.append(Record(signal.key, name, signal.id, at, fired_at, 0, at))
    return records


def read_endings(engine: Engine) -> dict[tuple[str, str], Ending]:
    """By receptor and signal, the deliveries that did not succeed."""
    states = {*engine.deliveries.count(), "superseded", "skipped", "cancelled"}
    return {
        (each.receptor, each.signal_id): Ending(each.state, each.error or "")
        for state in states
        for each in _pages(partial(engine.deliveries.list, state), "id")
    }


def read_outcomes(tasks: Mapping[str, Any], orders: Sequence[Order]) -> dict[str, Outcome]:
    """By id, what the handles say of the confirmed calls."""
    outcomes = {}
    for call_id, name in {each.call_id: each.task for each in orders if each.call_id}.items():
        with suppress(NotFound):
            handle = tasks[name].handle(call_id)
            status = handle.status()
            result = handle.result() if status.state == "succeeded" else None
            outcomes[call_id] = Outcome(status.state, result)
    return outcomes


def _deadline(promise: Promise, at: int) -> Deadline:
    return Deadline(promise.key, to_datetime(at), promise.signal)


def _pages(read: Callable[..., Sequence[Any]], cursor: str) -> Iterator[Any]:
    page = read(limit=PAGE)
    yield from page
    while len(page) == PAGE:
        page = read(limit=PAGE, before=getattr(page[-1], cursor))
        yield from page
