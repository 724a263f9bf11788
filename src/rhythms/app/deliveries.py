"""`engine.deliveries`: each signal's way to each receptor. A workflow's deliveries are its runs."""

import builtins
from datetime import datetime
from typing import Any

from rhythms.app.context import Context, optional_micros, optional_text, page_size
from rhythms.model.delivery import OPEN_STATES, DeliveryState, Entry
from rhythms.model.errors import Conflict, InvalidInput, NotFound
from rhythms.model.limits import LARGEST_ID, checked_choice, checked_count
from rhythms.model.receptor import Event, EventKind
from rhythms.ops.cancel import cancel, locked
from rhythms.ops.handover import Handover
from rhythms.ops.lookup import find_receptor, find_rhythm
from rhythms.reports.family import Family, family
from rhythms.reports.statuses import DeliveryStatus
from rhythms.reports.waiting import delivery_statuses
from rhythms.store.deliveries import Open
from rhythms.store.transaction import Transaction
from rhythms.store.wake import Wake

_RETRIABLE = ("failed", "cancelled", "superseded", "skipped", "retrying")


class DeliveryOperations:
    """A write takes `connection=` to commit or roll back with the caller's own transaction."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def get(self, delivery_id: int) -> DeliveryStatus:
        """The delivery of that id, or `NotFound`."""
        with self._context.read() as tx:
            return _status(tx, delivery_id)

    def list(
        self,
        state: str | None = None,
        *,
        since: datetime | None = None,
        receptor: str | None = None,
        kind: str | None = None,
        rhythm: str | None = None,
        signal_id: str | None = None,
        key: str | None = None,
        limit: int = 100,
        before: int | None = None,
    ) -> builtins.list[DeliveryStatus]:
        """A page of deliveries, newest first, from the id `before` on.

        `since` goes by when they ended, or by when their signal was emitted if they are open. `key`
        finds the calls that were enqueued with it.
        """
        state = state and checked_choice(DeliveryState, state, "state").value
        if kind not in (None, "function", "task", "workflow"):
            raise InvalidInput(
                f'kind "{kind}" is unknown; write function, task or workflow', "kind"
            )
        with self._context.read() as tx:
            receptors = None
            if receptor is not None or kind is not None:
                chosen = tx.receptors.all() if receptor is None else [find_receptor(tx, receptor)]
                receptors = [each.id for each in chosen if kind in (None, each.kind)]
            rows = tx.listings.deliveries(
                page_size(limit),
                state,
                receptors,
                None if rhythm is None else find_rhythm(tx, rhythm).id,
                optional_text(signal_id, "signal_id"),
                optional_micros(since, "since"),
                None if before is None else checked_count(before, "before", most=LARGEST_ID),
                optional_text(key, "key"),
            )
            return delivery_statuses(tx, rows)

    def count(self) -> dict[str, int]:
        """How many deliveries are in each open state, and how many have failed."""
        with self._context.read() as tx:
            return tx.listings.count_deliveries()

    def journal(self, delivery_id: int) -> builtins.list[Event]:
        """The delivery's failed attempts, steps and timers, oldest first."""
        with self._context.read() as tx:
            return tx.events.of(_status(tx, delivery_id).id)

    def family(self, delivery_id: int) -> Family:
        """A run's parents and children, and what it is waiting for."""
        with self._context.read() as tx:
            return family(tx, _status(tx, delivery_id))

    def retry(self, delivery_id: int, *, connection: Any = None) -> DeliveryStatus:
        """Attempt a delivery again now. A run resumes at its first unfinished step."""
        with self._context.write(connection) as tx:
            found = _lock(tx, delivery_id)
            if found.state == DeliveryState.HELD:
                reason = _status(tx, delivery_id).error
                raise Conflict(
                    f"{_state_in_words(found)}, as {reason}; it goes on when its code returns"
                )
            if found.state not in _RETRIABLE:
                raise Conflict(f"{_state_in_words(found)}, so it cannot be retried")
            tx.deliveries.reopen(delivery_id)
            tx.events.append([Entry(delivery_id, tx.now, EventKind.RETRIED, None, "{}")])
            tx.wakes |= Wake.DISPATCH
            Handover(tx, wait=True).hold_if_gone(found.receptor_id)
            return _status(tx, delivery_id)

    def cancel(self, delivery_id: int, *, connection: Any = None) -> DeliveryStatus:
        """End an open delivery, or dismiss a failed one. One that is running is told to stop."""
        with self._context.write(connection) as tx:
            found = _lock(tx, delivery_id)
            if found.state in (*OPEN_STATES, DeliveryState.FAILED):
                cancel(tx, [found], "cancelled by hand")
            elif found.state != DeliveryState.CANCELLED:
                raise Conflict(f"{_state_in_words(found)}, so it cannot be cancelled")
            return _status(tx, delivery_id)


def _status(tx: Transaction, delivery_id: int) -> DeliveryStatus:
    row = tx.listings.delivery(checked_count(delivery_id, "delivery_id", most=LARGEST_ID))
    if row is None:
        raise NotFound(f"no delivery has the id {delivery_id}")
    return delivery_statuses(tx, [row])[0]


def _lock(tx: Transaction, delivery_id: int) -> Open:
    _status(tx, delivery_id)
    found = locked(tx, lambda: tx.deliveries.get(delivery_id))
    if not found:
        raise NotFound(f"delivery {delivery_id} has just been pruned")
    return found[0]


def _state_in_words(delivery: Open) -> str:
    verb = "has" if delivery.state == DeliveryState.SUCCEEDED else "is"
    return f"delivery {delivery.id} {verb} {delivery.state}"
