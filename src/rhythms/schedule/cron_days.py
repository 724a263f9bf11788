"""Which days a cron expression selects, as one bit for each day of a year."""

from bisect import bisect_right
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from rhythms.schedule.cron_fields import (
    DATES,
    FIELDS_KEPT,
    LAST_IN_MONTH,
    MONTH,
    Field,
    Unit,
    parse_field,
)
from rhythms.schedule.units import DAY, NEVER, Day, weekday_of

_NO_DAY = NEVER // DAY
_SUNDAY, _SATURDAY = 0, 6

# The calendar repeats every 400 years, and has only 14 shapes of year: the weekday of 1 January,
# plus 7 in a leap year.
_LEAP = [year % 4 == 0 and (year % 100 != 0 or year % 400 == 0) for year in range(1970, 2370)]
*_STARTS, _CYCLE = accumulate((365 + leap for leap in _LEAP), initial=0)
_YEARS = [
    (start, 365 + leap, weekday_of(start) + 7 * leap)
    for start, leap in zip(_STARTS, _LEAP, strict=True)
]
_SHAPES = range(14)


class YearBits(dict[int, int]):
    """The days of the year that one field selects, for each shape of year, found on demand."""

    __slots__ = ("field", "unit")

    def __init__(self, field: Field, unit: Unit) -> None:
        self.field, self.unit = field, unit

    def __missing__(self, shape: int) -> int:
        bits = start = 0
        for month, length in enumerate((31, 28 + shape // 7, *(31, 30, 31, 30, 31) * 2), 1):
            days = self._in_month(month, length, (shape + start) % 7)
            bits |= (days & (1 << length) - 1) << start
            start += length
        self[shape] = bits
        return bits

    def _in_month(self, month: int, length: int, first_weekday: int) -> int:
        bits = self.field.bits
        if self.unit == MONTH:
            return -(bits >> month & 1)
        # Multiplying repeats the week's seven bits six times over.
        days = bits >> 1 if self.unit == DATES else bits * 0x810204081 >> first_weekday
        for mark in self.field.marks:
            if date := _marked_date(*mark, length, first_weekday):
                days |= 1 << date - 1
        return days


@lru_cache(FIELDS_KEPT)
def year_bits(text: str, unit: Unit) -> YearBits:
    """The shared table for the text of a day-of-month, month or weekday field."""
    return YearBits(parse_field(text, unit), unit)


def _marked_date(mark: str, value: int, nth: int, length: int, first_weekday: int) -> int | None:
    if mark == "L":
        return length
    if mark == "#":
        dates = range((value - first_weekday) % 7 + 1, length + 1, 7)
        if nth == LAST_IN_MONTH:
            return dates[-1]
        return dates[nth - 1] if nth <= len(dates) else None
    date = length if value == LAST_IN_MONTH else value
    if date > length:
        return None
    # The nearest of Monday to Friday, without leaving the month.
    weekday = (first_weekday + date - 1) % 7
    if weekday == _SATURDAY:
        return date - 1 if date > 1 else date + 2
    if weekday == _SUNDAY:
        return date + 1 if date < length else date - 2
    return date


class Days(NamedTuple):
    """The three day fields together, under Vixie cron's day rule."""

    dates: YearBits
    months: YearBits
    weekdays: YearBits
    either: bool
    """Whether a day need match only one of `dates` and `weekdays`."""

    def next(self, day: Day) -> Day:
        """The first selected day at or after `day`, or one beyond every calendar."""
        while True:
            position, length, bits = self._year(day)
            if later := bits >> position:
                return day + (later & -later).bit_length() - 1
            day += length - position
            if not bits and self._is_empty():
                return _NO_DAY

    def previous(self, day: Day) -> Day:
        """The last selected day at or before `day`, or one before every calendar."""
        while True:
            position, _, bits = self._year(day)
            if earlier := bits & (2 << position) - 1:
                return day - position + earlier.bit_length() - 1
            day -= position + 1
            if not bits and self._is_empty():
                return -_NO_DAY

    def between(self, low: Day, high: Day) -> int:
        """The number of selected days from `low` up to `high`."""
        total = 0
        while low < high:
            position, length, bits = self._year(low)
            days = min(length - position, high - low)
            total += (bits >> position & (1 << days) - 1).bit_count()
            low += days
        return total

    def _year(self, day: Day) -> tuple[int, int, int]:
        """The position of `day` in its year, the year's length, and its selected days."""
        day %= _CYCLE
        start, length, shape = _YEARS[bisect_right(_STARTS, day) - 1]
        return day - start, length, self._bits(shape)

    def _bits(self, shape: int) -> int:
        dates, months, weekdays, either = self
        if either:
            return (dates[shape] | weekdays[shape]) & months[shape]
        return dates[shape] & weekdays[shape] & months[shape]

    def _is_empty(self) -> bool:
        return not any(map(self._bits, _SHAPES))
