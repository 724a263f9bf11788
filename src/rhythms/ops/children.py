"""A run's children: starting them, joining them, and what a restart does to them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from rhythms.model.calls import Child
from rhythms.model.delivery import DeliveryState, Entry
from rhythms.model.errors import InvalidInput
from rhythms.model.ids import random_id
from rhythms.model.receptor import Event, EventKind
from rhythms.model.signal import Cause
from rhythms.ops.enqueue import write_calls
from rhythms.ops.journal import append_event, lock_run
from rhythms.schedule import from_micros
from rhythms.store.children import ChildRow, Link
from rhythms.store.leases import Lease
from rhythms.store.transaction import Transaction
from rhythms.store.waits import Wait


def start_children(
    tx: Transaction, lease: Lease, children: Sequence[Child], *, trouble: bool
) -> list[Event]:
    """Enqueue and journal the calls. What an alert starts is `trouble` too."""
    cause = Cause.TROUBLE if trouble else Cause.CHILD
    calls = [c.call._replace(id=c.call.id or random_id(tx.now), cause=cause) for c in children]
    # This may wait for a key that a caller's transaction has, so the run is not locked until after.
    ids = write_calls(tx, calls)
    # A cancellation comes either before this lock, and undoes it all, or after, and sees the links.
    lock_run(tx, lease)
    links, entries = [], []
    for child, call, call_id in zip(children, calls, ids, strict=True):
        links.append(Link(lease.id, call_id, owned=int(call_id == call.id)))
        detail = json.dumps({**(child.detail or {}), "id": call_id, "receptor": call.receptor})
        entries.append(Entry(lease.id, tx.now, EventKind.CHILD_STARTED.value, child.step, detail))
    tx.children.add(links)
    tx.events.append(entries)
    return [Event(from_micros(e.at), e.kind, e.step, json.loads(e.detail)) for e in entries]


def join_children(tx: Transaction, lease: Lease, step: str, ids: Sequence[str]) -> Event | None:
    """Journal and return the children's outcomes. None means that the run is to sleep."""
    lock_run(tx, lease)
    # A child whose end this does not see has a notice, which is read after this lock is released.
    tx.outbox.lock()
    children = tx.children.among(lease.id, ids)
    if strangers := set(ids) - children.keys():
        raise InvalidInput(
            f'the call "{min(strangers)}" is not a child of this run; '
            "join what run.start has returned since the run began or last restarted"
        )
    if unfinished := [each.id for each in children.values() if each.ended_at is None]:
        earlier = tx.waits.get(lease.id)
        tx.children.await_only(lease.id, unfinished)
        tx.waits.put(Wait(lease.id, lease.lease, step))
        if earlier is None or earlier.step != step:
            append_event(tx, lease.id, EventKind.JOIN_STARTED, step, {"children": len(ids)})
        return None
    tx.waits.delete([lease.id])
    outcomes = [_outcome(tx, children[each]) for each in ids]
    return append_event(tx, lease.id, EventKind.JOIN_ENDED, step, {"outcomes": outcomes})


def restart(tx: Transaction, lease: Lease, detail: Mapping[str, Any]) -> None:
    """Empty the run's journal. Its open children are still cancelled with it."""
    lock_run(tx, lease)
    tx.outbox.lock()
    tx.waits.delete([lease.id])
    tx.children.forget_ended(lease.id)
    tx.events.delete_of(lease.id)
    append_event(tx, lease.id, EventKind.RESTARTED, None, detail)


def _outcome(tx: Transaction, child: ChildRow) -> dict[str, Any]:
    succeeded = child.state == DeliveryState.SUCCEEDED
    journal = tx.events.of(child.delivery_id) if child.state == DeliveryState.FAILED else []
    failures = [each for each in journal if each.kind == EventKind.ATTEMPT_FAILED]
    return {
        "id": child.id,
        "receptor": child.receptor,
        "delivery_id": child.delivery_id,
        "state": child.state,
        "result": child.result if succeeded else None,
        "error": None if succeeded else child.error,
        "traceback": failures[-1].detail.get("traceback") if failures else None,
    }
