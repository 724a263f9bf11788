"""What a run is waiting for, and how it is related to other runs."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from rhythms.reports.statuses import DeliveryStatus, instant
from rhythms.store.transaction import Transaction


@dataclass(frozen=True, slots=True)
class ChildStatus:
    """A call that a run has started. `id` is its delivery's, and `call_id` its handle's."""

    id: int
    call_id: str
    receptor: str
    state: str
    error: str | None


@dataclass(frozen=True, slots=True)
class WaitingFor:
    """A wait for a signal, which has a `pattern`, or else a join of the open `children`."""

    step: str
    pattern: str | None
    match: dict[str, Any] | None
    until: datetime | None
    children: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Family:
    """A delivery's parents and children, and what it waits for. A keyed call may have several."""

    parents: tuple[int, ...]
    children: tuple[ChildStatus, ...]
    waiting_for: WaitingFor | None


def family(tx: Transaction, delivery: DeliveryStatus) -> Family:
    children = tx.children.of(delivery.id)
    waiting_for = None
    if delivery.ended_at is None and (wait := tx.waits.get(delivery.id)):
        awaited = [each for each in children if each.awaited and each.ended_at is None]
        waiting_for = WaitingFor(
            step=wait.step,
            pattern=wait.pattern,
            match=None if wait.match_values is None else json.loads(wait.match_values),
            until=instant(wait.timeout_at),
            children=() if wait.pattern else tuple(each.delivery_id for each in awaited),
        )
    return Family(
        parents=tuple(tx.children.parents(delivery.signal_id)),
        children=tuple(
            ChildStatus(each.delivery_id, each.id, each.receptor, each.state, each.error)
            for each in children
        ),
        waiting_for=waiting_for,
    )
