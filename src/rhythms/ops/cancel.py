"""Cancelling deliveries."""

import json
from collections.abc import Callable, Iterable, Sequence

from rhythms.model.delivery import DeliveryState, Entry
from rhythms.model.receptor import EventKind
from rhythms.store.deliveries import LaneOf, Open
from rhythms.store.leases import Lease
from rhythms.store.transaction import Transaction
from rhythms.store.wake import Wake


def locked(tx: Transaction, find: Callable[[], Sequence[Open]]) -> Sequence[Open]:
    """The deliveries that `find` reads, as they stand once their receptors are locked."""
    taken: set[int] = set()
    found = find()
    while missing := {each.receptor_id for each in found} - taken:
        tx.receptors.lock(missing, wait=True)
        taken |= missing
        found = find()
    return found


def cancel(tx: Transaction, deliveries: Sequence[Open], reason: str) -> None:
    """End deliveries, under their receptors' locks. A running one keeps its turn until it stops."""
    if not deliveries:
        return
    running = [each.id for each in deliveries if each.state == DeliveryState.RUNNING]
    idle = [each for each in deliveries if each.state != DeliveryState.RUNNING]
    tx.leases.flag(running, "cancelled")
    tx.deliveries.drop((each.id, DeliveryState.CANCELLED) for each in idle)
    tx.deliveries.wake_next(LaneOf(d.receptor_id, d.lane) for d in idle if d.lane is not None)
    detail = json.dumps({"reason": reason})
    tx.events.append([Entry(d.id, tx.now, EventKind.CANCELLED, None, detail) for d in deliveries])
    tx.wakes |= Wake.DISPATCH | Wake.RESULT | (Wake.CANCELLATION if running else Wake.NONE)


def cancel_lanes(tx: Transaction, lanes: Iterable[str], reason: str) -> None:
    """Cancel the deliveries of rhythms or deadlines that wait to start or retry, or snooze."""
    names = list(lanes)
    if names:
        found = locked(tx, lambda: tx.deliveries.open_in(names))
        sleeping = {each.id for each in found if each.state == DeliveryState.SLEEPING}
        # A workflow that sleeps between its steps has the same state, but it is under way.
        under_way = sleeping - tx.events.ending_in(EventKind.SNOOZED, sleeping)
        under_way.update(each.id for each in found if each.state == DeliveryState.RUNNING)
        cancel(tx, [each for each in found if each.id not in under_way], reason)


def yield_turn(tx: Transaction, lease: Lease) -> None:
    """Let the next delivery of a running one's lane start, from now on."""
    locked(tx, lambda: tx.deliveries.get(lease.id))
    if lane := tx.deliveries.yield_turn(*lease):
        tx.deliveries.wake_next([lane])
        tx.wakes |= Wake.DISPATCH
