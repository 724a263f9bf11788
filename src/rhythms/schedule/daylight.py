"""The daylight-saving rule: how wall times become instants.

A schedule is fixed if it names its hour and its minute, and wildcard otherwise. It ticks:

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
from rhythms.schedule.offsets import CHANGE_REACH, Span, Zone
from rhythms.schedule.units import DAY, FIRST, HOUR, LAST, Micros, Wall

# Vixie cron treats a larger change as a correction of the clock, and does not compensate for it.
_LARGE_SHIFT = 3 * HOUR


class WallSchedule(Schedule):
    """A schedule that selects wall times. This class turns them into instants.

    A subclass works on a calendar in which every day has 24 hours.
    """

    _zone: Zone
    _fixed: bool

    @abstractmethod
    def next_wall(self, wall: Wall) -> Wall:
        """The first selected wall time at or after `wall`, or `NEVER`."""

    @abstractmethod
    def previous_wall(self, wall: Wall) -> Wall:
        """The last selected wall time at or before `wall`, or `-NEVER`."""

    @abstractmethod
    def count_walls(self, low: Wall, high: Wall) -> int:
        """The number of selected wall times in [low, high)."""

    def wall_pattern(self, low: Wall, high: Wall, origin: Wall) -> Pattern:
        """The selected wall times in [low, high), as offsets from `origin`."""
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
                low = max(low, self._first_eligible(span))
            wall = self.next_wall(low + offset)
            if (tick := wall - offset) < end:
                return tick if tick <= LAST else None
            # Jump to the day before the wall time that was found. Near the end of a span, go to the
            # next span instead: the clocks may go back and repeat earlier wall times.
            low = wall - DAY if low + CHANGE_REACH < end < wall - DAY else end
        return None

    def previous_micros(self, before: Micros) -> Micros | None:
        high = min(before - 1, LAST)
        while high >= FIRST:
            start, _, offset, _ = span = self._zone.span_at(high)
            wall = self.previous_wall(high + offset)
            if (tick := wall - offset) >= self._first_eligible(span):
                return tick if tick >= FIRST else None
            if self._skipped(span) is not None:
                return start
            high = wall + DAY if wall + DAY < start < high - CHANGE_REACH else start - 1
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

    def _first_eligible(self, span: Span) -> Micros:
        """The first instant of `span` that may tick. A fixed schedule skips repeated wall times."""
        if self._fixed and -_LARGE_SHIFT <= span.shift < 0:
            return span.start - span.shift
        return span.start

    def _skipped(self, span: Span) -> Wall | None:
        """The first selected wall time in the gap before `span`, if its start ticks instead."""
        if self._fixed and 0 < span.shift < _LARGE_SHIFT:
            gap_end = span.start + span.offset
            if (wall := self.next_wall(gap_end - span.shift)) < gap_end:
                return wall
        return None

    def _stretches(
        self, low: Micros, high: Micros
    ) -> Iterator[tuple[Micros, Micros, int, Micros | None]]:
        """Yield (start, end, offset, stand_in) for each part of [low, high) that may tick.

        `stand_in` is the tick just before `start` that replaces skipped wall times, or None.
        """
        for start, end, span in self._zone.split(low, high):
            if start == span.start and self._skipped(span) is not None:
                yield start + 1, end, span.offset, start
            elif (opening := max(start, self._first_eligible(span))) < end:
                yield opening, end, span.offset, None
