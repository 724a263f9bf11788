"""Which due deliveries may start: the overlap policies, and the room that a process has."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from rhythms.model.delivery import Claim, DeliveryState
from rhythms.model.signal import YIELDED, Overlap, is_key_lane
from rhythms.schedule.instants import Micros


class Lane(NamedTuple):
    """What overlap needs to know of a lane's open deliveries, however many there are."""

    name: str
    running: int | None
    retrying: int | None
    # One that has begun, and is asleep or held.
    suspended: int | None
    first_waiting: int | None
    first_queued: int | None
    # The newest of each that has not begun and whose policy is `latest` or `replace`.
    last_waiting: int | None
    last_queued: int | None


class Room(NamedTuple):
    """What a process can take on for one receptor."""

    # How many it wants, counting those that it would prefetch.
    deliveries: int
    # How many of those could start this instant.
    threads: int


@dataclass(slots=True)
class Admission:
    """What becomes of some due deliveries. Those that are not named here stay due."""

    start: list[Claim] = field(default_factory=list)
    queue: list[int] = field(default_factory=list)
    drop: dict[int, DeliveryState] = field(default_factory=dict)
    # The lanes of the dropped, where a queued delivery may now be first.
    cleared: set[str] = field(default_factory=set)
    # Those that have begun, and that a newer one replaces.
    cancel: set[int] = field(default_factory=set)
    # Whether the next claim would see other deliveries, even if nothing else has happened.
    moved: bool = False
    # When a rate next has room for one that it holds back.
    retry_at: Micros | None = None
    # Whether another transaction had a shared limit locked, so that nothing could start.
    contended: bool = False

    @property
    def changed(self) -> bool:
        return bool(self.start or self.queue or self.drop or self.cancel or self.moved)


def admit(
    due: Iterable[Claim], lanes: Mapping[str, Lane], room: Room, *, at_most_once: bool
) -> Admission:
    """Decide on a receptor's due deliveries, oldest first.

    `lanes` has, by name, those of their lanes that hold more than one open delivery.
    """
    admission = Admission()
    turns = {name: lane.running or lane.retrying for name, lane in lanes.items()}
    free_threads = min(room.threads, 1) if at_most_once else room.threads
    for claim in due:
        takes_turns = claim.crowded and claim.overlap != YIELDED
        lane = lanes.get(claim.lane) if takes_turns and claim.lane is not None else None
        if lane is not None and not _has_turn(claim, lane, turns[lane.name], admission):
            continue
        if len(admission.start) >= room.deliveries:
            continue
        # A crash counts against every claimed delivery, started or not. So one that a crash could
        # fail for good is claimed only if it can start at once.
        if at_most_once or claim.crashes:
            if free_threads <= 0:
                continue
            free_threads -= 1
        admission.start.append(claim)
        if lane is not None:
            turns[lane.name] = claim.id
    return admission


def _has_turn(claim: Claim, lane: Lane, holder: int | None, admission: Admission) -> bool:
    """Whether `claim` may start in its lane. If it may not, it is queued or dropped."""
    if claim.overlap == Overlap.ALLOW:
        return True

    def drop(delivery: int, state: DeliveryState) -> None:
        admission.drop[delivery] = state
        admission.cleared.add(lane.name)

    begun = claim.started_at is not None
    replaces = claim.overlap == Overlap.REPLACE
    has_newer = max(lane.last_waiting or 0, lane.last_queued or 0) > claim.id
    if replaces and begun and has_newer:
        admission.cancel.add(claim.id)
        return False
    if (replaces or claim.overlap == Overlap.LATEST) and not begun:
        if has_newer:
            drop(claim.id, DeliveryState.SUPERSEDED)
            return False
        if lane.last_queued is not None:
            drop(lane.last_queued, DeliveryState.SUPERSEDED)

    # A sleeping delivery keeps its turn only under `replace`, or in the lane of a call's key.
    if holder is None and (replaces or is_key_lane(lane.name)):
        holder = lane.suspended
    if holder is not None:
        blocked = holder != claim.id
        # A holder that only starts in this claim is a run by hand, which is never dropped.
        has_begun = holder in (lane.running, lane.retrying, lane.suspended)
        if blocked and replaces and not begun and has_begun:
            admission.cancel.add(holder)
    else:
        blocked = any(
            ahead is not None and ahead < claim.id and ahead not in admission.drop
            for ahead in (lane.first_waiting, lane.first_queued)
        )
    if blocked and claim.overlap == Overlap.SKIP and not begun:
        drop(claim.id, DeliveryState.SKIPPED)
    elif blocked:
        admission.queue.append(claim.id)
    return not blocked
