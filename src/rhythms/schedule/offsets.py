"""A zone as a table of spans, in each of which its offset from UTC stays the same."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from datetime import UTC, tzinfo
from functools import cache
from itertools import pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

from rhythms.schedule.units import DAY, EPOCH, FIRST, LAST, MICROSECOND, SECOND, Micros, Wall

# The table is filled a block of about 407 days at a time, and emptied when it holds too many.
_BLOCK_BITS = 45
_MOST_BLOCKS = 128

# `zoneinfo` does not list a zone's changes, so they are found by asking. No two in the zone data
# are less than three days apart, which leaves no room for a pair to hide between two probes.
_PROBE = 2 * DAY

# Every offset is under a day, so no change affects anything that is two days away from it.
SETTLED = 2 * DAY


class Span(NamedTuple):
    """The instants from `start` up to `end`, in which the clocks are `offset` ahead of UTC.

    At `start` the clocks jumped by `shift`: forward if it is positive, back if negative. It is 0
    where the table merely cuts a longer stretch.
    """

    start: Micros
    end: Micros
    offset: int
    shift: int


class Zone:
    """The offsets of one zone. Threads may share it: a race only computes a block twice."""

    __slots__ = ("_blocks", "_info", "name")

    def __init__(self, name: str) -> None:
        self.name = name
        self._info: tzinfo = UTC if name == "UTC" else ZoneInfo(name)
        self._blocks: dict[int, list[Span]] = {}

    def __reduce__(self) -> tuple[Callable[[str], "Zone"], tuple[str]]:
        return zone_table, (self.name,)

    def span_at(self, instant: Micros) -> Span:
        """The span that holds `instant`."""
        block = instant >> _BLOCK_BITS
        for span in self._blocks.get(block) or self._fill(block):
            if instant < span[1]:
                break
        return span

    def spans(self, low: Micros, high: Micros) -> Iterator[Span]:
        """The spans that cover the instants from `low` up to `high`, in order."""
        while low < high:
            span = self.span_at(low)
            yield span
            low = span.end

    def wall_at(self, instant: Micros) -> Wall:
        """What the clocks show at `instant`."""
        return instant + self.span_at(instant).offset

    def instant_at(self, wall: Wall) -> Micros:
        """The first instant at which the clocks show `wall` or, if they skip it, a later time."""
        span = self.span_at(wall - DAY)
        while wall - span.offset >= span.end:
            span = self.span_at(span.end)
        return max(span.start, wall - span.offset)

    def _fill(self, block: int) -> list[Span]:
        low, high = block << _BLOCK_BITS, block + 1 << _BLOCK_BITS
        if self._info is UTC:
            edges = [4 * FIRST, 4 * LAST]
        else:
            # A change just before the block still bears on it, so its span is not cut short.
            changes = list(self._changes(low - SETTLED, high))
            edges = [*changes, high] if changes and changes[0] <= low else [low, *changes, high]
        spans = [
            Span(start, end, offset := self._offset(start), offset - self._offset(start - 1))
            for start, end in pairwise(edges)
        ]
        if len(self._blocks) >= _MOST_BLOCKS:
            self._blocks.clear()
        self._blocks[block] = spans
        return spans

    def _changes(self, low: Micros, high: Micros) -> Iterator[Micros]:
        probes = [(probe, self._offset(probe)) for probe in [*range(low, high, _PROBE), high - 1]]
        for (before, old), (after, new) in pairwise(probes):
            if old != new:
                seconds = range(before // SECOND * SECOND, after + 1, SECOND)
                yield seconds[bisect_left(seconds, True, key=lambda at: self._offset(at) != old)]

    def _offset(self, instant: Micros) -> int:
        instant = min(max(instant, FIRST + DAY), LAST - DAY)
        offset = (EPOCH + MICROSECOND * instant).astimezone(self._info).utcoffset()
        return offset // MICROSECOND if offset else 0


@cache
def zone_table(name: str | None) -> Zone:
    """The shared table of a zone, by its exact name. No name means UTC."""
    return Zone(name or "UTC")
