"""Several schedules as one."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from operator import is_
from typing import Self

from rhythms.calendars.composite import Composite, part_in_words, part_in_zone, refuse_last_run
from rhythms.calendars.distinct_count import count_distinct
from rhythms.schedule import Micros, Schedule, ScheduleError
from rhythms.schedule.base import Pattern
from rhythms.schedule.units import DAY, LAST, Wall
from rhythms.schedule.zones import stated_zone

MOST_SCHEDULES = 100


@dataclass(frozen=True, init=False)
class AnyOf(Composite):
    """The ticks of all of `schedules`. Those that coincide are one tick.

    `timezone` is for the schedules that state none.
    """

    kind = "any_of"

    schedules: tuple[Schedule, ...]

    def __init__(self, schedules: Iterable[Schedule], timezone: str | None = None) -> None:
        timezone = stated_zone(timezone)
        parts = tuple(part_in_zone(each, timezone, "schedules") for each in schedules)
        if not 1 <= len(parts) <= MOST_SCHEDULES:
            raise ScheduleError(
                f"there are {len(parts)} schedules; give 1 to {MOST_SCHEDULES}", "schedules"
            )
        for part in parts:
            refuse_last_run(part, "schedules")
        if timezone is None and len({part.timezone for part in parts}) == 1:
            timezone = parts[0].timezone
        vars(self).update(schedules=parts, timezone=timezone)

    def _next(self, after: Micros) -> Micros | None:
        ticks = (part.next_micros(after) for part in self.schedules)
        return min((tick for tick in ticks if tick is not None), default=None)

    def _previous(self, before: Micros) -> Micros | None:
        ticks = (part.previous_micros(before) for part in self.schedules)
        return max((tick for tick in ticks if tick is not None), default=None)

    def _count(self, after: Micros, until: Micros) -> int:
        until = min(until, LAST)
        return count_distinct(self.pattern, range(after // DAY, until // DAY + 1), after, until)

    def pattern(self, low: Micros, high: Micros, origin: Micros) -> Pattern:
        return tuple(group for part in self.schedules for group in part.pattern(low, high, origin))

    def skipped_wall(self, tick: Micros) -> Wall | None:
        walls = (
            part.skipped_wall(tick) for part in self.schedules if part.timezone == self.timezone
        )
        return next((wall for wall in walls if wall is not None), None)

    def in_words(self) -> str:
        return "; and ".join(part_in_words(part, self.timezone) for part in self.schedules)

    def _with_parts(self, change: Callable[[Schedule], Schedule]) -> Self:
        parts = tuple(map(change, self.schedules))
        return self if all(map(is_, parts, self.schedules)) else replace(self, schedules=parts)
