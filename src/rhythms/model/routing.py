"""Which receptors get a signal, and under which overlap policy."""

import json
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from rhythms.model.signal import Cause, Fire, Overlap, deadline_lane, rhythm_lane

_NEVER_DROPPED = (Cause.RUN_NOW, Cause.BACKFILL)


class Subscription(NamedTuple):
    """A receptor's row, as far as routing needs it. `patterns` is a JSON list."""

    id: int
    patterns: str
    overlap: str | None


class Posting(NamedTuple):
    """A delivery on its way to the store."""

    signal_id: str
    receptor_id: int
    lane: str | None
    overlap: str


def matches(pattern: str, name: str) -> bool:
    """Whether `name` fits `pattern`, in which `*` stands for any text and all else for itself."""
    if "*" not in pattern:
        return pattern == name
    head, *middle, tail = pattern.split("*")
    position, end = len(head), len(name) - len(tail)
    if position > end or not name.startswith(head) or not name.endswith(tail):
        return False
    for part in middle:
        position = name.find(part, position, end)
        if position < 0:
            return False
        position += len(part)
    return True


class Routes:
    """The subscriptions of a deployment's active receptors."""

    def __init__(self, subscriptions: Iterable[Subscription]) -> None:
        self._exact: dict[str, list[Subscription]] = {}
        self._wild: list[tuple[str, Subscription]] = []
        for subscription in subscriptions:
            for pattern in json.loads(subscription.patterns):
                if "*" in pattern:
                    self._wild.append((pattern, subscription))
                else:
                    self._exact.setdefault(pattern, []).append(subscription)
        self.receivers = lru_cache(maxsize=4_096)(self._receivers)

    def postings(self, fires: Iterable[Fire]) -> list[Posting]:
        """One delivery for each signal and each receptor that matches it."""
        return [
            _posting(fire, subscription)
            for fire in fires
            if fire.name is not None
            for subscription in self.receivers(fire.name)
        ]

    def _receivers(self, name: str) -> tuple[Subscription, ...]:
        found = {each for pattern, each in self._wild if matches(pattern, name)}
        return tuple(sorted(found.union(self._exact.get(name, ()))))


def _posting(fire: Fire, subscription: Subscription) -> Posting:
    overlap = subscription.overlap or fire.overlap
    lane: str | None
    if fire.rhythm is not None:
        lane = rhythm_lane(fire.rhythm)
        if fire.cause in _NEVER_DROPPED and overlap != Overlap.ALLOW:
            overlap = Overlap.QUEUE
    elif fire.cause == Cause.DEADLINE and fire.key is not None:
        lane = deadline_lane(fire.key)
    else:
        lane = None if overlap == Overlap.ALLOW else "s:" + (fire.name or "")
    return Posting(fire.id, subscription.id, lane, overlap)
