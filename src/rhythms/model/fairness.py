"""Which deliveries get the room that limits leave: by priority, then round robin, then age."""

from collections import Counter, deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from rhythms.model.delivery import Partition
from rhythms.model.throttling import Bucket
from rhythms.schedule.instants import Micros

# A partition that was served longer ago than this many others counts as a newcomer.
REMEMBERED_PARTITIONS = 10_000


@dataclass(eq=False, slots=True)
class Candidates:
    """The first due deliveries of a partition, oldest first, each as its due instant and id."""

    partition: Partition
    buckets: tuple[Bucket, ...]
    waiting: deque[tuple[Micros, int]]
    # Whether the partition may have more behind these.
    truncated: bool = False
    chosen: list[int] = field(default_factory=list)
    # The buckets that were full when its next delivery had its turn.
    blocked_by: list[Bucket] = field(default_factory=list)

    @property
    def at_own_limit(self) -> bool:
        """Whether it is blocked, and only by limits that other partitions are free of."""
        return bool(self.blocked_by) and all(each.throttle.per for each in self.blocked_by)


class RoundRobin:
    """Remembers which partitions this process served last, so that the others go first."""

    def __init__(self) -> None:
        self._served: dict[str, int] = {}
        self._count = 0

    def choose(
        self, candidates: Iterable[Candidates], used: Counter[str], rooms: Mapping[int, int]
    ) -> None:
        """Fill in `chosen` and `blocked_by`, and add what is chosen to `used`, by bucket.

        `rooms` has how many deliveries each receptor can start.
        """
        while len(self._served) > REMEMBERED_PARTITIONS:
            del self._served[next(iter(self._served))]
        room = dict(rooms)
        open_ = [each for each in candidates if each.waiting]
        for each in open_:
            # A newcomer joins the line, so that a stream of them cannot starve the others.
            self._served.setdefault(each.partition.key, self._count - 1)
        while open_ := [each for each in open_ if _may_go_on(each, used, room)]:
            first = min(open_, key=self._order)
            first.chosen.append(first.waiting.popleft()[1])
            used.update(bucket.name for bucket in first.buckets)
            room[first.partition.receptor_id] -= 1
            self._note_served(first.partition.key)
            if not first.waiting and first.truncated and _may_go_on(first, used, room, unread=True):
                # What comes next in this partition has not been read, and may be ahead of the rest.
                return

    def _order(self, candidates: Candidates) -> tuple[int, int, tuple[Micros, int]]:
        partition = candidates.partition
        return -partition.priority, self._served[partition.key], candidates.waiting[0]

    def _note_served(self, key: str) -> None:
        self._count += 1
        self._served.pop(key, None)
        self._served[key] = self._count


def full(buckets: Iterable[Bucket], used: Mapping[str, int]) -> list[Bucket]:
    """Those of `buckets` that have no room."""
    return [each for each in buckets if used.get(each.name, 0) >= each.throttle.most]


def _may_go_on(
    candidates: Candidates, used: Counter[str], room: Mapping[int, int], *, unread: bool = False
) -> bool:
    if not candidates.waiting and not unread:
        return False
    candidates.blocked_by = full(candidates.buckets, used)
    return not candidates.blocked_by and room[candidates.partition.receptor_id] > 0
