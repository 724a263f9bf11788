"""Which receptors get a signal, and under which overlap policy."""

import json
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from rhythms.model.signal import Cause, Fire, Overlap, deadline_lane, rhythm_lane

_NEVER_DROPPED = (Cause.RUN_NOW, Cause.BACKFILL)
# A star, and the backslashes before it. Elsewhere a backslash is ordinary text.
_STAR = re.compile(r"(\\*)\*")


class Subscription(NamedTuple):
    """A receptor's row, as far as routing needs it. `patterns` is a JSON list."""

    id: int
    patterns: str
    overlap: str | None
    lane: str | None


class Posting(NamedTuple):
    """A delivery on its way to the store."""

    signal_id: str
    receptor_id: int
    lane: str | None
    overlap: str


def literal(name: str) -> str:
    """The pattern that matches `name` and nothing else."""
    return _STAR.sub(r"\1\1\\*", name)


@lru_cache(maxsize=4_096)
def split_at_wildcards(pattern: str) -> tuple[str, ...]:
    r"""The texts around the wildcards. `\*` is a star, and `\\*` a backslash and a wildcard."""
    first, *rest = _STAR.split(pattern)
    parts = [first]
    for backslashes, text in zip(rest[::2], rest[1::2], strict=True):
        pairs, escaped = divmod(len(backslashes), 2)
        parts[-1] += "\\" * pairs
        if escaped:
            parts[-1] += "*" + text
        else:
            parts.append(text)
    return tuple(parts)


def matches(pattern: str, name: str) -> bool:
    """Whether `name` fits `pattern`, in which `*` stands for any text."""
    parts = split_at_wildcards(pattern)
    if len(parts) == 1:
        return parts[0] == name
    head, *middle, tail = parts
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
                name, *after_wildcards = split_at_wildcards(pattern)
                if after_wildcards:
                    self._wild.append((pattern, subscription))
                else:
                    self._exact.setdefault(name, []).append(subscription)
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
    if subscription.lane is not None and subscription.lane != lane:
        # Only a policy that was stated drops what its own rhythm did not fire.
        lane, overlap = subscription.lane, overlap if subscription.overlap else Overlap.QUEUE
    return Posting(fire.id, subscription.id, lane, overlap)
