"""Which days a cron expression selects, as one bit for each day."""

from bisect import bisect_right
from functools import lru_cache
from itertools import accumulate

from rhythms.schedule.cron_fields import (
    DATES,
    FIELD_CACHE_SIZE,
    LAST_IN_MONTH,
    MONTH,
    WEEKDAY,
    Field,
    Unit,
    either_day,
    parse_field,
)
from rhythms.schedule.tables import Table
from rhythms.schedule.units import DAY, NEVER, Day, weekday_of

_NO_DAY = NEVER // DAY
# After searching this many days, check whether the expression selects any day at all.
_LONG_SEARCH = 8 * 366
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


class YearBits(Table[int]):
    """The days of the year that one field selects, for each shape of year."""

    __slots__ = ("field", "unit")

    max_rows = len(_SHAPES)

    def __init__(self, field: Field, unit: Unit) -> None:
        self.field, self.unit = field, unit

    def compute(self, key: int) -> int:
        bits = start = 0
        for month, length in enumerate((31, 28 + key // 7, *(31, 30, 31, 30, 31) * 2), 1):
            days = self._in_month(month, length, (key + start) % 7)
            bits |= (days & (1 << length) - 1) << start
            start += length
        return bits

    def _in_month(self, month: int, length: int, first_weekday: int) -> int:
        bits = self.field.bits
        if self.unit is MONTH:
            return -(bits >> month & 1)
        # Multiplying repeats the week's seven bits six times over.
        days = bits >> 1 if self.unit is DATES else bits * 0x810204081 >> first_weekday
        for special in self.field.specials:
            if date := _special_date(*special, length, first_weekday):
                days |= 1 << date - 1
        return days


@lru_cache(FIELD_CACHE_SIZE)
def _year_bits(text: str, unit: Unit) -> YearBits:
    """The shared table for the text of a day-of-month, month or weekday field."""
    return YearBits(parse_field(text, unit), unit)


def _special_date(
    special: str, value: int, nth: int, length: int, first_weekday: int
) -> int | None:
    if special == "L":
        return length - value if value < length else None
    if special == "#":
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


class Days(Table[int]):
    """The days that the three day fields select under Vixie cron's day rule, 256 to a row."""

    __slots__ = ("_dates", "_either", "_months", "_weekdays")

    max_rows = 24

    def __init__(self, dates: str, months: str, weekdays: str) -> None:
        self._dates = _year_bits(dates, DATES)
        self._months = _year_bits(months, MONTH)
        self._weekdays = _year_bits(weekdays, WEEKDAY)
        self._either = either_day(self._dates.field, self._weekdays.field)

    def next(self, day: Day) -> Day:
        """The first selected day at or after `day`, or `_NO_DAY`."""
        give_up = day + _LONG_SEARCH
        while not (later := self[day >> 8] >> (day & 255)):
            day = (day | 255) + 1
            if day > give_up and self._is_empty():
                return _NO_DAY
        return day + (later & -later).bit_length() - 1

    def previous(self, day: Day) -> Day:
        """The last selected day at or before `day`, or `-_NO_DAY`."""
        give_up = day - _LONG_SEARCH
        while not (earlier := self[day >> 8] & (2 << (day & 255)) - 1):
            day = (day & ~255) - 1
            if day < give_up and self._is_empty():
                return -_NO_DAY
        return (day & ~255) + earlier.bit_length() - 1

    def count(self, low: Day, high: Day) -> int:
        """The number of selected days in [low, high)."""
        total = 0
        while low < high:
            end = min(high, (low | 255) + 1)
            total += (self[low >> 8] >> (low & 255) & (1 << end - low) - 1).bit_count()
            low = end
        return total

    def compute(self, key: int) -> int:
        day = (key << 8) % _CYCLE
        year = bisect_right(_STARTS, day) - 1
        start, length, shape = _YEARS[year]
        bits = self._in_year(shape) >> day - start
        if (left := start + length - day) < 256:
            bits |= self._in_year(_YEARS[(year + 1) % 400][2]) << left
        return bits & (1 << 256) - 1

    def _in_year(self, shape: int) -> int:
        dates, weekdays = self._dates[shape], self._weekdays[shape]
        return (dates | weekdays if self._either else dates & weekdays) & self._months[shape]

    def _is_empty(self) -> bool:
        return not any(map(self._in_year, _SHAPES))
