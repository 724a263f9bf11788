"""The base class of all schedules."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, fields, replace
from datetime import date, datetime, timedelta
from functools import partial
from typing import Any, ClassVar, Protocol, TypeAlias

from rhythms.schedule.durations import format_duration
from rhythms.schedule.errors import ScheduleError
from rhythms.schedule.instants import from_micros, to_micros
from rhythms.schedule.offsets import zone_table
from rhythms.schedule.times import format_time_of_day
from rhythms.schedule.units import DAY, LAST, SECOND, Micros, Wall


class Group(Iterable[int], Hashable, Protocol):
    """A compact, hashable collection of ticks, such as a `range`."""


Pattern: TypeAlias = tuple[Group, ...]
"""Ticks as offsets from some origin, in groups that may overlap.

Days with equal patterns have the same ticks, so a count over many days expands each pattern once.
"""


@dataclass(frozen=True, init=False)
class Schedule(ABC):
    """A pure, immutable value that answers *when*. It never fires, stores or reads a clock.

    A kind of schedule is a frozen dataclass whose fields are its constructor's arguments, which
    gives it equality and JSON. It implements the three `_micros` methods and `in_words`.
    """

    kind: ClassVar[str]

    timezone: str | None
    """The zone's IANA name. None means that none is stated, and evaluates as UTC."""

    @abstractmethod
    def next_micros(self, after: Micros) -> Micros | None:
        """The first tick strictly after `after`, if there is one."""

    @abstractmethod
    def previous_micros(self, before: Micros) -> Micros | None:
        """The last tick strictly before `before`, if there is one."""

    @abstractmethod
    def count_micros(self, after: Micros, until: Micros) -> int:
        """The exact number of ticks in (after, until], computed without iterating."""

    @abstractmethod
    def in_words(self) -> str:
        """The schedule in English, without its zone."""

    def next_occurrence(self, after: datetime) -> datetime | None:
        """The first occurrence strictly after `after`, in UTC, if there is one."""
        tick = self.next_micros(to_micros(after))
        return None if tick is None else from_micros(tick)

    def previous_occurrence(self, before: datetime) -> datetime | None:
        """The last occurrence strictly before `before`, in UTC, if there is one."""
        tick = self.previous_micros(to_micros(before))
        return None if tick is None else from_micros(tick)

    def occurrences(self, after: datetime, until: datetime | None = None) -> Iterator[datetime]:
        """The occurrences in (after, until], lazily and in order."""
        last = LAST if until is None else to_micros(until)
        return map(from_micros, self.ticks(to_micros(after), last))

    def ticks(self, after: Micros, until: Micros) -> Iterator[Micros]:
        """`occurrences`, in integers."""
        following = self.anchored(after).next_micros
        tick = following(after)
        while tick is not None and tick <= until:
            yield tick
            tick = following(tick)

    def count(self, after: datetime, until: datetime) -> int:
        """The exact number of occurrences in (after, until], computed without iterating."""
        return self.count_micros(to_micros(after), to_micros(until))

    def describe(self) -> str:
        """The schedule in English: "at 06:00 every day, Europe/Berlin"."""
        return f"{self.in_words()}, {self.timezone or 'UTC'}"

    def warnings(self) -> list[str]:
        """What is valid in this schedule or its parts, but is unlikely to be what was meant."""
        values = self._arguments().values()
        parts = (each for v in values for each in (v if isinstance(v, tuple) else (v,)))
        return [text for part in parts if isinstance(part, Schedule) for text in part.warnings()]

    def offset_note(self, occurrence: datetime) -> str | None:
        """A note on how a daylight-saving change affects `occurrence`, if one does."""
        tick, zone = to_micros(occurrence), zone_table(self.timezone)
        if (skipped := self.skipped_wall(tick)) is not None:
            return f"moved from {_clock(skipped)}, which the clocks skip"
        span, tomorrow = zone.span_at(tick), zone.span_at(tick + DAY)
        if tick < span.start - span.shift:
            return f"the second time that the clocks show {_clock(tick + span.offset)}"
        if tomorrow.start + tomorrow.shift <= tick < tomorrow.start:
            return f"the first of two times that the clocks show {_clock(tick + span.offset)}"
        return None

    def skipped_wall(self, tick: Micros) -> Wall | None:
        """If `tick` replaces a wall time that the clocks skipped, that wall time."""
        return None

    def pattern(self, low: Micros, high: Micros, origin: Micros) -> Pattern:
        """The ticks in [low, high), as offsets from `origin`.

        A kind that can tick many times a day overrides this to avoid listing every tick.
        """
        return (tuple(tick - origin for tick in self.ticks(low - 1, high - 1)),)

    @property
    def follows_last_run(self) -> bool:
        """Whether the next tick counts from the last actual fire rather than from a grid."""
        return False

    @property
    def follows_last_end(self) -> bool:
        """Whether it follows the last run, and counts from when that run's work ended."""
        return False

    def in_zone(self, default: str) -> "Schedule":
        """The same schedule, in the zone `default` if it states none."""
        return self if self.timezone else replace(self, timezone=default)

    def anchored(self, origin: Micros) -> "Schedule":
        """This schedule, with any unanchored interval first ticking one interval after `origin`."""
        return self

    def starting(self, first: Micros) -> "Schedule":
        """This schedule, with any interval that has no fixed grid first ticking at `first`."""
        return self

    def with_phase(self, phase: str | int) -> "Schedule":
        """The same schedule at another phase, where that has a meaning."""
        raise ScheduleError(
            f"a schedule that fires {self.in_words()} has no single phase to move; "
            "give a whole new schedule instead",
            "phase",
        )

    def to_json(self) -> dict[str, Any]:
        """Plain JSON, with a "kind", that `schedule_from_json` reads back."""
        return {"kind": self.kind} | {key: _plain(each) for key, each in self._arguments().items()}

    def __str__(self) -> str:
        return self.describe()

    def __reduce__(self) -> tuple[Callable[[], "Schedule"], tuple[()]]:
        # Rebuild from the arguments, so that a copy uses the shared caches instead of its own.
        return partial(type(self), **self._arguments()), ()

    def _arguments(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self) if each.init}


def _clock(wall: Wall) -> str:
    return format_time_of_day(wall % DAY // SECOND)


def _plain(value: object) -> object:
    match value:
        case Schedule():
            return value.to_json()
        case tuple():
            return [_plain(each) for each in value]
        case date():
            return value.isoformat()
        case timedelta():
            return format_duration(value)
    return value
