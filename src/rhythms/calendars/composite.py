"""What schedules that are made of other schedules have in common."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from rhythms.schedule import Micros, Schedule, ScheduleError
from rhythms.schedule.errors import quoted
from rhythms.schedule.units import Wall
from rhythms.schedule.zones import stated_zone


class Composite(Schedule):
    """A schedule made of other schedules, its parts.

    One query may call a part many times. An unanchored interval would restart at each call, so it
    is first anchored at the instant that the caller gave.
    """

    @abstractmethod
    def _with_parts(self, change: Callable[[Schedule], Schedule]) -> Self:
        """This schedule with `change` applied to each part, or itself if no part changes."""

    @abstractmethod
    def _next(self, after: Micros) -> Micros | None: ...

    @abstractmethod
    def _previous(self, before: Micros) -> Micros | None: ...

    @abstractmethod
    def _count(self, after: Micros, until: Micros) -> int: ...

    def next_micros(self, after: Micros) -> Micros | None:
        return self.anchored(after)._next(after)

    def previous_micros(self, before: Micros) -> Micros | None:
        return self.anchored(before)._previous(before)

    def count_micros(self, after: Micros, until: Micros) -> int:
        return self.anchored(after)._count(after, until)

    def anchored(self, origin: Micros) -> Self:
        return self._with_parts(lambda part: part.anchored(origin))

    def starting(self, first: Micros) -> Self:
        return self._with_parts(lambda part: part.starting(first))


@dataclass(frozen=True, init=False)
class Wrapper(Composite):
    """A composite that narrows one schedule. If only one of the two has a zone, both use it."""

    schedule: Schedule

    def _wrap(self, schedule: Schedule, timezone: str | None, field: str) -> None:
        timezone = stated_zone(timezone)
        schedule = part_in_zone(schedule, timezone, field)
        vars(self).update(schedule=schedule, timezone=timezone or schedule.timezone)

    def _with_parts(self, change: Callable[[Schedule], Schedule]) -> Self:
        changed = change(self.schedule)
        return self if changed is self.schedule else replace(self, schedule=changed)

    def with_phase(self, phase: str | int) -> Schedule:
        return self._with_parts(lambda part: part.with_phase(phase))

    def skipped_wall(self, tick: Micros) -> Wall | None:
        return self.schedule.skipped_wall(tick)


def part_in_zone(part: Schedule, timezone: str | None, field: str) -> Schedule:
    """A part of a composite, in the composite's zone unless it states its own."""
    if not isinstance(part, Schedule):
        raise ScheduleError(f"{quoted(part)} is not a schedule; give one such as Cron(...)", field)
    return part.in_zone(timezone) if timezone else part


def part_in_words(part: Schedule, timezone: str | None) -> str:
    """A part in English, with its zone where that is not the composite's."""
    return part.in_words() + (
        f" ({part.timezone})" if part.timezone not in (timezone, None) else ""
    )


def refuse_last_run(part: Schedule, field: str) -> None:
    """Refuse a part whose ticks are not known in advance."""
    if part.follows_last_run:
        raise ScheduleError(
            f"an interval anchored to the last run has no fixed ticks, which {field} needs; "
            "remove the anchor",
            field,
        )
