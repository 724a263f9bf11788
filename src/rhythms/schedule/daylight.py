"""The daylight-saving rule: how readings of a zone's clocks become instants.

|                           | Fixed                          | Wildcard    |
|---------------------------|--------------------------------|-------------|
| Clocks skip less than 3 h | once, right after the gap      | not at all  |
| Clocks repeat up to 3 h   | the first pass only            | both passes |
| A larger skip             | not at all                     | not at all  |
| A larger repeat           | both passes                    | both passes |
"""

from abc import abstractmethod
from collections.abc import Iterator

from rhythms.schedule.base import Pattern, Schedule
from rhythms.schedule.offsets import SETTLED, Span, Zone
from rhythms.schedule.units import DAY, FIRST, HOUR, LAST, Micros, Wall

# Vixie cron takes any larger change for a correction of the clock, and makes up for none of it.
_LARGE_SHIFT = 3 * HOUR


class WallSchedule(Schedule):
    """A schedule that picks readings of a zone's clocks, and leaves their changes to this class.

    A subclass sees a calendar on which every day has 24 hours.
    """

    _zone: Zone
    _fixed: bool

    @abstractmethod
    def next_wall(self, wall: Wall) -> Wall:
        """The first reading picked at or after `wall`, or `NEVER`."""

    @abstractmethod
    def previous_wall(self, wall: Wall) -> Wall:
        """The last reading picked at or before `wall`, or `-NEVER`."""

    @abstractmethod
    def count_walls(self, low: Wall, high: Wall) -> int:
        """The number of readings picked from `low` up to `high`."""

    def wall_pattern(self, low: Wall, high: Wall, origin: Wall) -> Pattern:
        """The readings picked from `low` up to `high`, as distances from `origin`."""
        found = []
        while (low := self.next_wall(low)) < high:
            found.append(low - origin)
            low += 1
        return (tuple(found),)

    def next_micros(self, after: Micros) -> Micros | None:
        low = after + 1
        while low <= LAST:
            start, end, offset, shift = span = self._zone.span_at(low)
            if shift:
                if low == start and self._skipped(span) is not None:
                    return start
                low = max(low, self._opening(span))
            wall = self.next_wall(low + offset)
            if (tick := wall - offset) < end:
                return tick if tick <= LAST else None
            # Unless the clocks may soon go back over readings that the search began beyond,
            # nothing fires until the day before the reading that it found.
            low = wall - DAY if low + SETTLED < end < wall - DAY else end
        return None

    def previous_micros(self, before: Micros) -> Micros | None:
        high = min(before - 1, LAST)
        while high >= FIRST:
            start, _, offset, _ = span = self._zone.span_at(high)
            wall = self.previous_wall(high + offset)
            if (tick := wall - offset) >= self._opening(span):
                return tick if tick >= FIRST else None
            if self._skipped(span) is not None:
                return start
            high = wall + DAY if wall + DAY < start < high - SETTLED else start - 1
        return None

    def count_micros(self, after: Micros, until: Micros) -> int:
        return sum(
            self.count_walls(low + offset, high + offset) + (stand_in is not None)
            for low, high, offset, stand_in in self._stretches(after + 1, min(until, LAST) + 1)
        )

    def pattern(self, low: Micros, high: Micros, origin: Micros) -> Pattern:
        groups: Pattern = ()
        for start, end, offset, stand_in in self._stretches(low, high):
            groups += self.wall_pattern(start + offset, end + offset, origin + offset)
            if stand_in is not None:
                groups += ((stand_in - origin,),)
        return groups

    def skipped_wall(self, tick: Micros) -> Wall | None:
        span = self._zone.span_at(tick)
        return self._skipped(span) if tick == span.start else None

    def _opening(self, span: Span) -> Micros:
        """The first instant of `span` whose reading counts: a fixed time has no second pass."""
        if self._fixed and -_LARGE_SHIFT <= span.shift < 0:
            return span.start - span.shift
        return span.start

    def _skipped(self, span: Span) -> Wall | None:
        """The first reading in the gap before `span` that is made up for at its start."""
        if self._fixed and 0 < span.shift < _LARGE_SHIFT:
            gap_end = span.start + span.offset
            if (wall := self.next_wall(gap_end - span.shift)) < gap_end:
                return wall
        return None

    def _stretches(
        self, low: Micros, high: Micros
    ) -> Iterator[tuple[Micros, Micros, int, Micros | None]]:
        """Each stretch whose readings count, its offset, and any tick before it for a gap."""
        for start, end, span in self._zone.split(low, high):
            if start == span.start and self._skipped(span) is not None:
                yield start + 1, end, span.offset, start
            elif (opening := max(start, self._opening(span))) < end:
                yield opening, end, span.offset, None
