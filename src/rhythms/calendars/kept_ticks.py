"""The ticks of an `Except` that no exclusion applies to."""

from collections.abc import Iterator
from dataclasses import dataclass

from rhythms.calendars.exclusions import Exclusions, Range
from rhythms.schedule import Micros, Schedule
from rhythms.schedule.base import Pattern
from rhythms.schedule.offsets import Zone
from rhythms.schedule.units import DAY, LAST

# Exclusions may leave no tick at all, so a search gives up this far past the last listed date.
# Every date falls on every weekday within 40 years.
_SEARCH_LIMIT = 50 * 366 * DAY


@dataclass(frozen=True, slots=True)
class KeptTicks:
    """The ticks of `schedule` whose wall time in `zone` is not excluded."""

    schedule: Schedule
    exclusions: Exclusions
    zone: Zone

    def next_micros(self, after: Micros) -> Micros | None:
        """The first tick kept after `after`."""
        tick = self.schedule.next_micros(after)
        if tick is None:
            return None
        give_up = max([tick, *(end * DAY for _, end in self.exclusions.dates[-1:])]) + _SEARCH_LIMIT
        while tick is not None and (excluded := self._excluded_around(tick)):
            tick = self.schedule.next_micros(excluded[1] - 1) if tick < give_up else None
        return tick

    def previous_micros(self, before: Micros) -> Micros | None:
        """The last tick kept before `before`."""
        tick = self.schedule.previous_micros(before)
        if tick is None:
            return None
        give_up = (
            min([tick, *(start * DAY for start, _ in self.exclusions.dates[:1])]) - _SEARCH_LIMIT
        )
        while tick is not None and (excluded := self._excluded_around(tick)):
            tick = self.schedule.previous_micros(excluded[0]) if tick > give_up else None
        return tick

    def count_micros(self, after: Micros, until: Micros) -> int:
        """The number of ticks kept in (after, until]."""
        stretches = self._allowed(after + 1, min(until, LAST) + 1)
        return sum(self.schedule.count_micros(start - 1, end - 1) for start, end in stretches)

    def pattern(self, low: Micros, high: Micros, origin: Micros) -> Pattern:
        """The ticks kept, as `Schedule.pattern` gives them."""
        return tuple(
            group
            for start, end in self._allowed(low, high)
            for group in self.schedule.pattern(start, end, origin)
        )

    def _excluded_around(self, tick: Micros) -> Range | None:
        start, end, offset, _ = self.zone.span_at(tick)
        walls = self.exclusions.excluded_around(tick + offset)
        return walls and (max(start, walls[0] - offset), min(end, walls[1] - offset))

    def _allowed(self, low: Micros, high: Micros) -> Iterator[Range]:
        for start, end, (_, _, offset, _) in self.zone.split(low, high):
            for opens, closes in self.exclusions.allowed_between(start + offset, end + offset):
                yield opens - offset, closes - offset
