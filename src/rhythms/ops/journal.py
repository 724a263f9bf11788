"""Appending to the journals of running deliveries, and compacting them."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from rhythms.model.attempt import Compaction
from rhythms.model.delivery import Entry
from rhythms.schedule import to_micros
from rhythms.store.leases import Lease
from rhythms.store.transaction import Transaction


class Append(NamedTuple):
    """Events of one delivery, in order, and the lease under which it runs."""

    entries: Sequence[Entry]
    lease: int
    # Whether an earlier commit of them raised an error, and so may or may not have gone through.
    repeated: bool = False


def append_events(tx: Transaction, appends: list[Append]) -> list[bool]:
    """Write the events whose leases still stand, and say of each append whether it is recorded."""
    new = [
        (entry, each.lease)
        for each in appends
        for entry in each.entries
        if not (each.repeated and tx.events.has(entry))
    ]
    if tx.events.append_leased(new) == len(new):
        return [True] * len(appends)
    revoked = tx.leases.revoked(list({Lease(entry.delivery_id, lease) for entry, lease in new}))
    return [Lease(each.entries[0].delivery_id, each.lease) not in revoked for each in appends]


def compact_journal(tx: Transaction, lease: Lease, compaction: Compaction) -> None:
    """Replace some events with one, if the lease stands and the journal is as it was read."""
    if tx.leases.revoked([lease]):
        return
    ids, event = tx.events.ids(lease.id), compaction.replacement
    if len(ids) == compaction.length:
        entry = Entry(
            lease.id, to_micros(event.at), str(event.kind), event.step, json.dumps(event.detail)
        )
        tx.events.replace(ids[compaction.start : compaction.stop], entry)
