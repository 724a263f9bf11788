"""The wall times that `except` excludes, and which days are working days."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from rhythms.calendars.public_holidays import days_off_in, holidays_in
from rhythms.calendars.time_spec import TimeSpec
from rhythms.schedule import ScheduleError, parse_time_of_day
from rhythms.schedule.errors import quoted
from rhythms.schedule.units import DAY, FIRST, LAST, SECOND, Day, Wall, date_of, day_of, weekday_of

Range = tuple[int, int]
"""From the first number up to, and not including, the second."""

_WEEKEND = frozenset({6, 0})
_TO = r"\.\.|\N{EN DASH}| to | - "


@dataclass(frozen=True, slots=True)
class Exclusions:
    """Excluded days and daily windows. Ranges are sorted and disjoint, as `merged` returns them."""

    dates: tuple[Range, ...] = ()
    weekdays: frozenset[int] = frozenset()
    places: tuple[str, ...] = ()
    windows: tuple[Range, ...] = ()

    def excludes_day(self, day: Day) -> bool:
        """Whether the whole of `day` is excluded."""
        return (
            weekday_of(day) in self.weekdays
            or _containing(self.dates, day) is not None
            or any(day in holidays_in(place, _year_of(day)) for place in self.places)
        )

    def is_working_day(self, day: Day) -> bool:
        """Whether `day` is not excluded, and is worked in all of the places."""
        if self.places:
            is_off = any(day in days_off_in(place, _year_of(day)) for place in self.places)
        else:
            is_off = weekday_of(day) in _WEEKEND
        return not is_off and not self.excludes_day(day)

    def excluded_around(self, wall: Wall) -> Range | None:
        """An excluded range that contains `wall`, if there is one."""
        day, time = divmod(wall, DAY)
        if self.excludes_day(day):
            first, end = _containing(self.dates, day) or (day, day + 1)
            return first * DAY, end * DAY
        window = _containing(self.windows, time)
        return window and (day * DAY + window[0], day * DAY + window[1])

    def allowed_between(self, low: Wall, high: Wall) -> Iterator[Range]:
        """The ranges within [low, high) that are not excluded, in order."""
        start = low
        for day in range(low // DAY, (high - 1) // DAY + 1):
            for closes, opens in ((0, DAY),) if self.excludes_day(day) else self.windows:
                if start < (end := min(day * DAY + closes, high)):
                    yield start, end
                start = max(start, day * DAY + opens)
        if start < high:
            yield start, high


def as_texts(value: object) -> list[str]:
    """The items of an argument that takes none, one or several."""
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [str(each) for each in value]
    return [] if value is None else [str(value)]


def merged(ranges: Iterable[Range]) -> tuple[Range, ...]:
    """The union of `ranges`, as sorted and disjoint ranges."""
    result: list[Range] = []
    for start, end in sorted(ranges):
        if result and start <= result[-1][1]:
            result[-1] = result[-1][0], max(end, result[-1][1])
        elif start < end:
            result.append((start, end))
    return tuple(result)


def read_dates(value: str) -> Range:
    """The days of "2027-12-24", or of "2027-12-24..2027-12-31" with both ends included."""
    texts = re.split(_TO, value, maxsplit=1)
    try:
        days = [TimeSpec.read(text).value for text in texts]
    except ScheduleError:
        days = []
    if not days or any(isinstance(day, datetime) for day in days):
        raise ScheduleError(
            f'{quoted(value)} is not a real date or range; write "2027-12-24" or '
            '"2027-12-24..2027-12-31"'
        )
    if days[-1] < days[0]:
        raise ScheduleError(f"the dates {quoted(value)} end before they start; swap them")
    return day_of(days[0]), day_of(days[-1]) + 1


def read_window(value: str) -> Range:
    """The start and end, in seconds, of "22:00-06:00". The end is earlier if it is next day."""
    texts = re.split(_TO + "|-", value)
    if len(texts) != 2:
        raise ScheduleError(f'{quoted(value)} is not a daily window; write it as "22:00-06:00"')
    start = parse_time_of_day(texts[0])
    end = 0 if texts[1].strip() == "24:00" else parse_time_of_day(texts[1])
    if start == end:
        raise ScheduleError(f"the window {quoted(value)} ends as it starts; write two times")
    return start, end


def window_ranges(windows: Iterable[Range]) -> tuple[Range, ...]:
    """Windows from `read_window` in microseconds, split in two where they cross midnight."""
    ranges = []
    for start, end in windows:
        start, end = start * SECOND, end * SECOND
        ranges += [(start, end)] if start < end else [(start, DAY), (0, end)]
    return merged(ranges)


def _containing(ranges: tuple[Range, ...], number: int) -> Range | None:
    index = bisect_right(ranges, (number, LAST))
    return ranges[index - 1] if index and number < ranges[index - 1][1] else None


def _year_of(day: Day) -> int:
    return date_of(min(max(day, FIRST // DAY), LAST // DAY)).year
