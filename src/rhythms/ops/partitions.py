"""Chooses which partitions of a receptor's due deliveries a claim reads."""

from collections.abc import Sequence
from itertools import groupby

from rhythms.model.delivery import Claim, DeliveryState, Partition
from rhythms.model.fairness import Candidates
from rhythms.model.throttling import partition_fields, partition_key, partition_values
from rhythms.store.partitions import Placement
from rhythms.store.receptors import Backlog, LockedReceptor
from rhythms.store.transaction import Transaction

# Without limits, lower priorities than this many are not read until the higher are drained.
PRIORITIES = 4
# How many deliveries are given their partitions at a time.
PLACEMENT_BATCH = 1_000


class PartitionCursor:
    """Goes round each receptor's partitions in the order of their keys.

    A delivery gets its partition as it is stored, if it is due then, and otherwise here, once it
    is. So a partition never has only work for later, and passing over it costs nothing.
    """

    def __init__(self) -> None:
        # By receptor and priority, where its page starts, and who in it has had a turn.
        self._after: dict[tuple[int, int], str] = {}
        self._had_turn: dict[tuple[int, int], set[str]] = {}

    def next_page(
        self, tx: Transaction, receptor: LockedReceptor, backlogs: Sequence[Backlog], size: int
    ) -> tuple[list[Partition], bool]:
        """The partitions to read, highest priority first, and whether any delivery was moved."""
        fields = partition_fields(receptor.limits)
        priorities = sorted({each.priority for each in backlogs}, reverse=True)
        page, moved = [], False
        for priority in priorities if receptor.throttles else priorities[:PRIORITIES]:
            unplaced = Partition(receptor.id, priority, "")
            keys = [each.partition_key for each in backlogs if each.priority == priority]
            if not fields:
                page.append(unplaced)
            elif "" in keys:
                moved |= _place(tx, unplaced, fields)
            for partition in self._turn(tx, unplaced, size) if fields or any(keys) else ():
                if tuple(partition_values(partition.key)) == fields:
                    page.append(partition)
                else:
                    # A deploy has changed the receptor's `per`.
                    moved |= _place(tx, partition, fields)
        return page, moved

    def advance(self, candidates: Sequence[Candidates]) -> None:
        """Go on to the next page wherever each partition of this one has had its turn."""
        for place, group in groupby(candidates, lambda each: each.partition[:2]):
            page, had_turn = list(group), self._had_turn.pop(place, set())
            keys = {each.partition.key for each in page}
            had_turn = keys & had_turn | {
                each.partition.key
                for each in page
                if each.chosen or each.at_own_limit or not each.waiting
            }
            if had_turn == keys:
                self._after[place] = page[-1].partition.key
            else:
                self._had_turn[place] = had_turn

    def _turn(self, tx: Transaction, start: Partition, size: int) -> list[Partition]:
        after = self._after.get((start.receptor_id, start.priority), "")
        found = tx.partitions.after(start._replace(key=after), size)
        if after and len(found) < size:
            wrapped = tx.partitions.after(start, size - len(found))
            found += [each for each in wrapped if each.key <= after]
        return found


def _place(tx: Transaction, partition: Partition, fields: Sequence[str]) -> bool:
    claims = tx.deliveries.due({partition: PLACEMENT_BATCH}).get(partition, [])
    tx.partitions.place(
        Placement(
            each.id,
            partition_key(fields, each.payload or tx.signals.payload(each.signal_id)),
            _waiting_since(each),
        )
        for each in claims
    )
    return bool(claims)


def _waiting_since(claim: Claim) -> int:
    """A delivery that a rate had put off keeps its place among those that came after it."""
    assert claim.due_at is not None
    if claim.state == DeliveryState.WAITING:
        return min(claim.due_at, claim.intended_at)
    return claim.due_at
