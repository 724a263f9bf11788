"""A zone as a table of spans, in each of which its offset from UTC stays the same."""

from bisect import bisect_left
from collections.abc import Iterator
from datetime import UTC, tzinfo
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

from rhythms.schedule.tables import Table
from rhythms.schedule.units import (
    DAY,
    EPOCH,
    FIRST,
    LAST,
    MICROSECOND,
    MINUTE,
    SECOND,
    Micros,
    Wall,
)

_BLOCK_BITS = 45  # About 407 days.

# `zoneinfo` does not list a zone's transitions, so they are found by sampling at this interval. No
# two in the zone data are less than three days apart, so none is missed.
_PROBE = 2 * DAY

# Every offset is under a day, so no change affects anything that is two days away from it.
CHANGE_REACH = 2 * DAY


class Span(NamedTuple):
    """The instants from `start` up to `end`, in which the clocks are `offset` ahead of UTC.

    At `start` the clocks jumped by `shift`: forward if it is positive, back if negative. It is 0
    if the span starts only because a new row of the table does.
    """

    start: Micros
    end: Micros
    offset: int
    shift: int


class Zone(Table[list[Span]]):
    """The spans of one zone. Each row holds those of one block of time."""

    __slots__ = ("info", "local_epoch", "steady")

    max_rows = 64

    def __init__(self, name: str) -> None:
        self.info: tzinfo = UTC if name == "UTC" else ZoneInfo(name)
        self.local_epoch = EPOCH.replace(tzinfo=self.info)
        self.steady = SteadyOffsets(self)

    def span_at(self, instant: Micros) -> Span:
        """The span that holds `instant`."""
        for span in self[instant >> _BLOCK_BITS]:
            if instant < span[1]:
                break
        return span

    def split(self, low: Micros, high: Micros) -> Iterator[tuple[Micros, Micros, Span]]:
        """The instants from `low` up to `high` in pieces, each with the span that it starts in.

        Only a change of offset ends a piece, so that identical days are split identically.
        """
        while low < high:
            span = self.span_at(low)
            end = span.end
            while end < high and not (following := self.span_at(end)).shift:
                end = following.end
            yield low, min(high, end), span
            low = end

    def wall_at(self, instant: Micros) -> Wall:
        """What the clocks show at `instant`."""
        return instant + self.span_at(instant).offset

    def instant_at(self, wall: Wall) -> Micros:
        """The first instant at which the clocks show `wall` or, if they skip it, a later time."""
        span = self.span_at(wall - DAY)
        while wall - span.offset >= span.end:
            span = self.span_at(span.end)
        return max(span.start, wall - span.offset)

    def compute(self, key: int) -> list[Span]:
        if self.info is UTC:
            return [Span(4 * FIRST, 4 * LAST, 0, 0)]
        low, high = key << _BLOCK_BITS, key + 1 << _BLOCK_BITS
        # A change just before the block still affects it, so keep that span's true start.
        changes = list(self._changes(low - CHANGE_REACH, high))
        edges = [*changes, high] if changes and changes[0] <= low else [low, *changes, high]
        return [
            Span(start, end, offset := self._offset(start), offset - self._offset(start - 1))
            for start, end in pairwise(edges)
        ]

    def _changes(self, low: Micros, high: Micros) -> Iterator[Micros]:
        probes = [(probe, self._offset(probe)) for probe in [*range(low, high, _PROBE), high - 1]]
        for (before, old), (after, new) in pairwise(probes):
            if old != new:
                seconds = range(before - before % SECOND, after + 1, SECOND)
                yield seconds[bisect_left(seconds, True, key=partial(self._differs, old))]

    def _differs(self, offset: int, instant: Micros) -> bool:
        return self._offset(instant) != offset

    def _offset(self, instant: Micros) -> int:
        instant = min(max(instant, FIRST + DAY), LAST - DAY)
        offset = (EPOCH + MICROSECOND * instant).astimezone(self.info).utcoffset()
        return offset // MICROSECOND if offset else 0


class SteadyOffsets(Table[list[int | None]]):
    """A zone's offset in minutes on each day, 256 days to a row: `table[day >> 8][day & 255]`.

    It is None on a day that a change of offset comes near, and where it is not whole minutes.
    """

    __slots__ = ("_zone",)

    max_rows = 32

    def __init__(self, zone: Zone) -> None:
        self._zone = zone

    def compute(self, key: int) -> list[int | None]:
        first = key << 8
        row: list[int | None] = [None] * 256
        instant = max(first * DAY - CHANGE_REACH, FIRST)
        while instant < min((first + 256) * DAY, LAST):
            start, instant, offset, _ = self._zone.span_at(instant)
            low = max(-(-(max(start, FIRST) + CHANGE_REACH) // DAY) - first, 0)
            high = min((min(instant, LAST) - CHANGE_REACH) // DAY - first, 256)
            if low < high and offset % MINUTE == 0:
                row[low:high] = [offset // MINUTE] * (high - low)
        return row


@cache
def zone_table(name: str | None) -> Zone:
    """The shared table of a zone, by its exact name. No name means UTC."""
    return Zone(name or "UTC")
