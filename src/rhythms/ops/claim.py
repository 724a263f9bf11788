"""Claim: for receptors that are locked, apply the overlap policies and choose what starts."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol, TypeVar

from rhythms.model.admission import Admission, Room, admit
from rhythms.model.delivery import Claim
from rhythms.store.deliveries import LaneOf
from rhythms.store.receptors import LockedReceptor
from rhythms.store.transaction import Transaction

log = logging.getLogger("rhythms")

# At least this many due deliveries are read, room or not, so that overlap is applied promptly.
SMALLEST_PAGE = 16
# This many are read for a receptor whose last page was mostly queued or dropped.
OVERLAP_PAGE = 1_000
# One transaction stops once it has dealt with this many, however many receptors have work.
LARGEST_ROUND = 2_000


class Claimant(Protocol):
    """Whatever runs one receptor's deliveries in this process."""

    id: int

    @property
    def free(self) -> int:
        """How many more deliveries could start this instant."""

    def room(self) -> int:
        """How many deliveries it wants."""


C = TypeVar("C", bound=Claimant)


class Claimer:
    """Reads the due deliveries of many receptors at once, and admits each one's by its policy."""

    def __init__(self) -> None:
        self._overlapping: set[int] = set()

    def admit(
        self, tx: Transaction, claimants: Sequence[C], locked: Mapping[int, LockedReceptor]
    ) -> dict[C, Admission]:
        """Queue and drop what must be, and return what each claimant that was visited may start."""
        admissions: dict[C, Admission] = {}
        dealt_with = 0
        for group in self._groups(claimants):
            if dealt_with >= LARGEST_ROUND:
                break
            rooms = {each.id: _room(tx, each, locked[each.id]) for each in group}
            pages = {each: self._page_size(each, room, len(group)) for each, room in rooms.items()}
            due = tx.deliveries.due(pages)
            for claimant in group:
                room = Room(rooms[claimant.id], claimant.free)
                admission = _admit(tx, locked[claimant.id], due.get(claimant.id, ()), room)
                admissions[claimant] = admission
                dealt_with += len(admission.start) + len(admission.queue) + len(admission.drop)
                # Where much of a page was set aside, more of the same may hide other lanes' work.
                set_aside = len(admission.queue) + len(admission.drop)
                if 2 * set_aside >= pages[claimant.id]:
                    self._overlapping.add(claimant.id)
                else:
                    self._overlapping.discard(claimant.id)
        return admissions

    def _groups(self, claimants: Sequence[C]) -> Iterator[list[C]]:
        """Split `claimants`, in order, into groups whose smallest pages fit in one round."""
        group: list[C] = []
        rows = 0
        for claimant in claimants:
            smallest = OVERLAP_PAGE if claimant.id in self._overlapping else SMALLEST_PAGE
            if rows + smallest > LARGEST_ROUND:
                yield group
                group, rows = [], 0
            group.append(claimant)
            rows += smallest
        yield group

    def _page_size(self, receptor_id: int, room: int, receptors: int) -> int:
        if receptor_id in self._overlapping:
            return OVERLAP_PAGE
        return max(min(room, LARGEST_ROUND // receptors), SMALLEST_PAGE)


def _room(tx: Transaction, claimant: Claimant, receptor: LockedReceptor) -> int:
    if receptor.concurrency is None:
        return claimant.room()
    # This is a statement of its own, so it sees all that was committed before the lock.
    return min(claimant.room(), receptor.concurrency - tx.leases.count_running(receptor.id))


def _admit(
    tx: Transaction, receptor: LockedReceptor, due: Sequence[Claim], room: Room
) -> Admission:
    lanes = tx.deliveries.lanes(receptor.id, [claim for claim in due if claim.crowded])
    admission = admit(due, lanes, room, at_most_once=bool(receptor.at_most_once))
    tx.deliveries.queue(admission.queue)
    if admission.drop:
        tx.deliveries.drop(admission.drop.items())
        tx.deliveries.wake_next(LaneOf(receptor.id, lane) for lane in admission.cleared)
        log.info("%s: %d deliveries gave way to others", receptor.name, len(admission.drop))
    return admission
