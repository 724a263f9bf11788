"""Cron schedules, exact to Vixie cron."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from rhythms.schedule import cron_words
from rhythms.schedule.base import Pattern, Schedule
from rhythms.schedule.cron_days import Days, year_bits
from rhythms.schedule.cron_expression import check_day_fields, split_fields
from rhythms.schedule.cron_fields import (
    DATES,
    FIELDS_KEPT,
    HOURS,
    MINUTES,
    MONTH,
    SECONDS,
    WEEKDAY,
    parse_field,
    set_bits,
)
from rhythms.schedule.daylight import WallSchedule
from rhythms.schedule.errors import blaming
from rhythms.schedule.offsets import zone_table
from rhythms.schedule.times import parse_time_of_day
from rhythms.schedule.units import DAY, MINUTE, SECOND, Wall
from rhythms.schedule.zones import stated_zone

_UNITS = SECONDS, MINUTES, HOURS, DATES, MONTH, WEEKDAY


@dataclass(frozen=True, init=False)
class Cron(WallSchedule):
    """The times that a cron expression selects, such as `Cron("0 6 * * MON-FRI")`.

    It has five fields, or six with `seconds=True`, seconds first.
    """

    kind = "cron"

    expression: str
    seconds: bool

    # One bit for each second of a minute, and for each minute of a day.
    _seconds: int = field(init=False, repr=False, compare=False)
    _minutes: int = field(init=False, repr=False, compare=False)
    _days: Days | None = field(init=False, repr=False, compare=False)

    def __init__(
        self, expression: str, timezone: str | None = None, *, seconds: bool = False
    ) -> None:
        seconds = bool(seconds)
        second, minute, hour, dates, months, weekdays = split_fields(expression, seconds)
        timezone = stated_zone(timezone)
        vars(self).update(
            expression=" ".join(expression.split()),
            timezone=timezone,
            seconds=seconds,
            _zone=zone_table(timezone),
            _fixed=minute[0] != "*" and hour[0] != "*",
            _seconds=parse_field(second, SECONDS).bits,
            _minutes=parse_field(minute, MINUTES).bits * _hour_starts(hour),
            _days=_days(dates, months, weekdays),
        )

    def next_wall(self, wall: Wall) -> Wall:
        seconds, minutes = self._seconds, self._minutes
        minute, second = divmod(-(-wall // SECOND), 60)
        if not seconds >> second:
            minute, second = minute + 1, 0
        today, minute = divmod(minute, 1440)
        day = today if minutes >> minute else today + 1
        if self._days:
            day = self._days.next(day)
        if day != today:
            minute = second = 0
        if wait := _lowest(minutes >> minute):
            minute, second = minute + wait, 0
        return day * DAY + minute * MINUTE + (second + _lowest(seconds >> second)) * SECOND

    def previous_wall(self, wall: Wall) -> Wall:
        seconds, minutes = self._seconds, self._minutes
        minute, second = divmod(wall // SECOND, 60)
        if not _up_to(seconds, second):
            minute, second = minute - 1, 59
        today, minute = divmod(minute, 1440)
        day = today if _up_to(minutes, minute) else today - 1
        if self._days:
            day = self._days.previous(day)
        if day != today:
            minute, second = 1439, 59
        if (found := _up_to(minutes, minute).bit_length() - 1) != minute:
            minute, second = found, 59
        return day * DAY + minute * MINUTE + (_up_to(seconds, second).bit_length() - 1) * SECOND

    def count_walls(self, low: Wall, high: Wall) -> int:
        first, last = low // DAY, high // DAY
        days = self._days.between(first, last) if self._days else last - first
        daily = self._minutes.bit_count() * self._seconds.bit_count()
        return days * daily - self._earlier_that_day(low) + self._earlier_that_day(high)

    def wall_pattern(self, low: Wall, high: Wall, origin: Wall) -> Pattern:
        return tuple(
            _Times(self._minutes, self._seconds, midnight - origin, low - origin, high - origin)
            for midnight in range(low - low % DAY, high, DAY)
            if self._selects(midnight)
        )

    def in_words(self) -> str:
        texts = split_fields(self.expression, self.seconds)
        return cron_words.describe(*map(parse_field, texts, _UNITS))

    def with_phase(self, phase: str | int) -> Schedule:
        if self._minutes.bit_count() * self._seconds.bit_count() != 1:
            return super().with_phase(phase)
        with blaming("phase"):
            time = parse_time_of_day(str(phase))
        days = " ".join(split_fields(self.expression, self.seconds)[3:])
        return cron_at(time, days, self.timezone)

    def _selects(self, wall: Wall) -> bool:
        return not self._days or self._days.between(wall // DAY, wall // DAY + 1) == 1

    def _earlier_that_day(self, wall: Wall) -> int:
        if not self._selects(wall):
            return 0
        minute, second = divmod(-(-(wall % DAY) // SECOND), 60)
        total = _up_to(self._minutes, minute - 1).bit_count() * self._seconds.bit_count()
        if self._minutes >> minute & 1:
            total += _up_to(self._seconds, second - 1).bit_count()
        return total


def cron_at(time: int, days: str, timezone: str | None) -> Cron:
    """The schedule for one time of day, in seconds, on the days that three cron fields select."""
    expression = f"{time // 60 % 60} {time // 3600} {days}"
    if time % 60:
        return Cron(f"{time % 60} {expression}", timezone, seconds=True)
    return Cron(expression, timezone)


@dataclass(frozen=True, slots=True)
class _Times:
    """One day's ticks, as a group of a `Pattern`."""

    minutes: int
    seconds: int
    midnight: int
    low: int
    high: int

    def __iter__(self) -> Iterator[int]:
        seconds = set_bits(self.seconds)
        for minute in set_bits(self.minutes):
            for second in seconds:
                if (
                    self.low
                    <= (tick := self.midnight + minute * MINUTE + second * SECOND)
                    < self.high
                ):
                    yield tick


@lru_cache(FIELDS_KEPT)
def _hour_starts(text: str) -> int:
    """A bit for the first minute of each hour. Multiplying by it copies minutes into each."""
    return sum(1 << 60 * hour for hour in parse_field(text, HOURS).values)


@lru_cache(FIELDS_KEPT)
def _days(dates: str, months: str, weekdays: str) -> Days | None:
    """The selected days, or None for the common case of every day."""
    if dates == months == weekdays == "*":
        return None
    tables = year_bits(dates, DATES), year_bits(months, MONTH), year_bits(weekdays, WEEKDAY)
    check_day_fields(dates, weekdays)
    return Days(*tables, either=not (tables[0].field.starred or tables[2].field.starred))


def _lowest(bits: int) -> int:
    return (bits & -bits).bit_length() - 1


def _up_to(bits: int, position: int) -> int:
    return bits & (1 << position + 1) - 1
