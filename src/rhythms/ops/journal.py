"""Appending to the journals of running deliveries, and compacting them."""

import json
from typing import NamedTuple

from rhythms.model.attempt import Compaction
from rhythms.model.delivery import Entry
from rhythms.schedule import to_micros
from rhythms.store.leases import Lease
from rhythms.store.transaction import Transaction


class Append(NamedTuple):
    """An event, and the lease under which its delivery runs."""

    entry: Entry
    lease: int
    # Whether an earlier commit of it raised an error, and so may or may not have gone through.
    repeated: bool = False


def append_events(tx: Transaction, appends: list[Append]) -> list[bool]:
    """Write the events whose leases still stand, and say of each whether it is recorded."""
    new = [each for each in appends if not (each.repeated and tx.events.has(each.entry))]
    if tx.events.append_leased([(each.entry, each.lease) for each in new]) == len(new):
        return [True] * len(appends)
    leases = {each: Lease(each.entry.delivery_id, each.lease) for each in new}
    revoked = tx.leases.revoked(list(leases.values()))
    return [leases.get(each) not in revoked for each in appends]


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
