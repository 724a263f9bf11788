"""Cron schedules, exact to Vixie cron."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import lru_cache

from rhythms.schedule import cron_words
from rhythms.schedule.base import Pattern, Schedule
from rhythms.schedule.cron_days import Days
from rhythms.schedule.cron_expression import check_day_fields, split_fields
from rhythms.schedule.cron_fields import (
    DATES,
    FIELD_CACHE_SIZE,
    HOURS,
    MINUTES,
    MONTH,
    SECONDS,
    WEEKDAY,
    long_steps,
    parse_field,
    set_bits,
)
from rhythms.schedule.daylight import WallSchedule
from rhythms.schedule.errors import errors_in_field
from rhythms.schedule.instants import not_an_instant
from rhythms.schedule.offsets import SteadyOffsets, zone_table
from rhythms.schedule.times import parse_time_of_day
from rhythms.schedule.units import DAY, EPOCH, MINUTE, SECOND, Micros, Wall
from rhythms.schedule.zones import stated_zone

_UNITS = SECONDS, MINUTES, HOURS, DATES, MONTH, WEEKDAY
_ONE_MINUTE = timedelta(minutes=1)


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
    _first_minute: int = field(init=False, repr=False, compare=False)
    _steady: SteadyOffsets | None = field(init=False, repr=False, compare=False)
    _days: Days | None = field(init=False, repr=False, compare=False)

    def __init__(
        self, expression: str, timezone: str | None = None, *, seconds: bool = False
    ) -> None:
        # A value that is not a string may be unhashable, so bypass the cache. The parser rejects
        # it.
        parse = _parse if isinstance(expression, str) else _parse.__wrapped__
        vars(self).update(parse(expression, stated_zone(timezone), bool(seconds)))

    def next_occurrence(self, after: datetime) -> datetime | None:
        zone = self._zone
        try:
            if after.tzinfo is zone.info:
                # Subtracting within one zone takes a third of the time of subtracting across two.
                since = after - zone.local_epoch - zone.info.utcoffset(after)  # type: ignore[operator]
            else:
                since = after - EPOCH
        except (AttributeError, TypeError):
            raise not_an_instant(after) from None
        minute = self._next_if_steady(since.days * 1440 + since.seconds // 60)
        return super().next_occurrence(after) if minute is None else EPOCH + _ONE_MINUTE * minute

    def next_micros(self, after: Micros) -> Micros | None:
        minute = self._next_if_steady(after // MINUTE)
        return super().next_micros(after) if minute is None else minute * MINUTE

    def next_wall(self, wall: Wall) -> Wall:
        minute, second = divmod(-(-wall // SECOND), 60)
        found = self._next_minute(minute if self._seconds >> second else minute + 1)
        if found != minute:
            second = 0
        return found * MINUTE + (second + _lowest(self._seconds >> second)) * SECOND

    def previous_wall(self, wall: Wall) -> Wall:
        seconds, minutes = self._seconds, self._minutes
        minute, second = divmod(wall // SECOND, 60)
        if not _up_to(seconds, second):
            minute, second = minute - 1, 59
        today, minute = divmod(minute, 1440)
        day = today if _up_to(minutes, minute) else today - 1
        if self._days is not None:
            day = self._days.previous(day)
        if day != today:
            minute, second = 1439, 59
        if (found := _up_to(minutes, minute).bit_length() - 1) != minute:
            minute, second = found, 59
        return day * DAY + minute * MINUTE + (_up_to(seconds, second).bit_length() - 1) * SECOND

    def count_walls(self, low: Wall, high: Wall) -> int:
        first, last = low // DAY, high // DAY
        days = last - first if self._days is None else self._days.count(first, last)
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

    def warnings(self) -> list[str]:
        texts = zip(split_fields(self.expression, self.seconds), _UNITS, strict=True)
        return [warning for text, unit in texts for warning in long_steps(text, unit)]

    def with_phase(self, phase: str | int) -> Schedule:
        if self._minutes.bit_count() * self._seconds.bit_count() != 1:
            return super().with_phase(phase)
        with errors_in_field("phase"):
            time = parse_time_of_day(str(phase))
        days = " ".join(split_fields(self.expression, self.seconds)[3:])
        return cron_at(time, days, self.timezone)

    def _next_if_steady(self, after: int) -> int | None:
        """The fast path: the next tick after the minute `after`, in minutes since the epoch.

        Returns None if a change of offset is near either, which is rare. It counts in minutes
        because Python's arithmetic is much faster on small integers.
        """
        steady = self._steady
        if steady is None:
            return None
        day = after // 1440
        offset = steady[day >> 8][day & 255]
        if offset is None:
            return None
        wall = self._next_minute(after + offset + 1)
        if wall - after > 1440:
            day = wall // 1440
            offset = steady[day >> 8][day & 255]
        return None if offset is None else wall - offset

    def _next_minute(self, minute: int) -> int:
        """The first selected minute on the clocks at or after `minute`."""
        today = minute // 1440
        later = self._minutes >> minute % 1440
        day = today if later else today + 1
        if self._days is not None:
            day = self._days.next(day)
        if day == today:
            return minute + (later & -later).bit_length() - 1
        return day * 1440 + self._first_minute

    def _selects(self, wall: Wall) -> bool:
        return self._days is None or self._days.count(wall // DAY, wall // DAY + 1) == 1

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
        seconds = [second * SECOND for second in set_bits(self.seconds)]
        low, high = self.low, self.high
        for minute in set_bits(self.minutes):
            if low - MINUTE < (start := self.midnight + minute * MINUTE) < high:
                yield from [start + each for each in seconds if low <= start + each < high]


@lru_cache(256)
def _parse(expression: str, timezone: str | None, seconds: bool) -> dict[str, object]:
    """A `Cron`'s attributes. They are cached, since many rhythms share few expressions."""
    second, minute, hour, dates, months, weekdays = split_fields(expression, seconds)
    zone = zone_table(timezone)
    second_bits = parse_field(second, SECONDS).bits
    minute_bits = parse_field(minute, MINUTES).bits * _hour_starts(hour)
    return {
        "expression": " ".join(expression.split()),
        "timezone": timezone,
        "seconds": seconds,
        "_zone": zone,
        "_steady": zone.steady if second_bits == 1 else None,
        "_fixed": minute[0] != "*" and hour[0] != "*",
        "_seconds": second_bits,
        "_minutes": minute_bits,
        "_first_minute": _lowest(minute_bits),
        "_days": _days(dates, months, weekdays),
    }


@lru_cache(FIELD_CACHE_SIZE)
def _hour_starts(text: str) -> int:
    """A bit at the first minute of each selected hour.

    Multiplying the minute field's bits by this repeats them in each of those hours.
    """
    return sum(1 << 60 * hour for hour in parse_field(text, HOURS).values)


@lru_cache(FIELD_CACHE_SIZE)
def _days(dates: str, months: str, weekdays: str) -> Days | None:
    """The selected days, or None for the common case of every day."""
    if dates == months == weekdays == "*":
        return None
    days = Days(dates, months, weekdays)
    check_day_fields(dates, weekdays)
    return days


def _lowest(bits: int) -> int:
    return (bits & -bits).bit_length() - 1


def _up_to(bits: int, position: int) -> int:
    return bits & (1 << position + 1) - 1
