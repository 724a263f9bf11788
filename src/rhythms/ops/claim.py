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

# Due deliveries are looked at beyond what there is room for, so that overlap is applied promptly.
LOOK_AHEAD = 16
LONG_LOOK = 1_000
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
        self,
        tx: Transaction,
        claimants: Sequence[C],
        held: Mapping[int, LockedReceptor],
        suspicion: int,
    ) -> dict[C, Admission]:
        """Queue and drop what must be, and return what each claimant that was visited may start.

        `suspicion` is the crashes of the most suspect delivery that the process has.
        """
        admissions: dict[C, Admission] = {}
        dealt_with = 0
        for group in self._groups(claimants):
            if dealt_with >= LARGEST_ROUND:
                break
            rooms = {each.id: _room(tx, each, held[each.id]) for each in group}
            looks = {each: self._look(each, room, len(group)) for each, room in rooms.items()}
            due = tx.deliveries.due(looks)
            for claimant in group:
                room = Room(rooms[claimant.id], claimant.free, suspicion)
                admission = _admit(tx, held[claimant.id], due.get(claimant.id, ()), room)
                admissions[claimant] = admission
                dealt_with += len(admission.start) + len(admission.queue) + len(admission.drop)
                suspicion = max([suspicion, *(claim.crashes for claim in admission.start)])
                # Where much of a page was set aside, more of the same may hide other lanes' work.
                set_aside = len(admission.queue) + len(admission.drop) + admission.passed_over
                if 2 * set_aside >= looks[claimant.id]:
                    self._overlapping.add(claimant.id)
                else:
                    self._overlapping.discard(claimant.id)
        return admissions

    def _groups(self, claimants: Sequence[C]) -> Iterator[list[C]]:
        """`claimants` in order, as many at a time as have shortest looks that fit in a round."""
        group: list[C] = []
        rows = 0
        for claimant in claimants:
            shortest = LONG_LOOK if claimant.id in self._overlapping else LOOK_AHEAD
            if rows + shortest > LARGEST_ROUND:
                yield group
                group, rows = [], 0
            group.append(claimant)
            rows += shortest
        yield group

    def _look(self, receptor_id: int, room: int, receptors: int) -> int:
        if receptor_id in self._overlapping:
            return LONG_LOOK
        return max(min(room, LARGEST_ROUND // receptors), LOOK_AHEAD)


def _room(tx: Transaction, claimant: Claimant, held: LockedReceptor) -> int:
    if held.concurrency is None:
        return claimant.room()
    # This is a statement of its own, so it sees all that was committed before the lock.
    return min(claimant.room(), held.concurrency - tx.leases.count_running(held.id))


def _admit(tx: Transaction, held: LockedReceptor, due: Sequence[Claim], room: Room) -> Admission:
    lanes = tx.deliveries.lanes(held.id, [claim for claim in due if claim.crowded])
    admission = admit(due, lanes, room, at_most_once=bool(held.at_most_once))
    tx.deliveries.queue(admission.queue)
    if admission.drop:
        tx.deliveries.drop(admission.drop.items())
        tx.deliveries.wake_next(LaneOf(held.id, lane) for lane in admission.cleared)
        log.info("%s: %d deliveries gave way to others", held.name, len(admission.drop))
    return admission
