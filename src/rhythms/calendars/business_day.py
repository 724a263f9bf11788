"""One working day of each month, counted from its start or its end."""

import re
from calendar import monthrange
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import date
from functools import lru_cache

from rhythms.calendars.day_by_day import DayByDay, Times
from rhythms.calendars.exclusions import Exclusions, as_texts
from rhythms.calendars.public_holidays import place_code
from rhythms.schedule import Schedule, ScheduleError, format_time_of_day, parse_time_of_day
from rhythms.schedule.cron_words import listed, place_in_order
from rhythms.schedule.errors import errors_in_field, quoted
from rhythms.schedule.offsets import zone_table
from rhythms.schedule.units import FIRST, LAST, SECOND, Day, date_of, day_of
from rhythms.schedule.zones import stated_zone

# The most days from Monday to Friday that a month has.
_LARGEST = 23
_SOME_DECADE = day_of(date(2025, 1, 1)), day_of(date(2034, 12, 31))


@dataclass(frozen=True, init=False)
class BusinessDay(DayByDay):
    """A tick at the time `phase` on working day number `day` of each month. -1 is the last.

    Working days are those of `holidays`: one or several countries, regions or markets ("US",
    "DE-BE", "NYSE"). With none they are Monday to Friday. A month that has too few is skipped.
    """

    kind = "business_day"

    day: int
    phase: str
    holidays: tuple[str, ...]

    _times: Times = field(init=False, repr=False, compare=False)

    def __init__(
        self,
        day: int | str,
        phase: str | None = None,
        holidays: Iterable[str] | str | None = None,
        timezone: str | None = None,
    ) -> None:
        timezone = stated_zone(timezone)
        text = str(day).strip().lower().replace("last", "-1")
        if not re.fullmatch(r"[+-]?[0-9]{1,2}", text) or not 1 <= abs(int(text)) <= _LARGEST:
            raise ScheduleError(
                f"{quoted(day)} is not a working day's number; write 1 to {_LARGEST}, "
                "or count from the end of the month, where -1 is the last",
                "business_day",
            )
        with errors_in_field("phase"):
            time = parse_time_of_day("00:00" if phase is None else phase)
        with errors_in_field("holidays"):
            places = tuple(sorted(set(map(place_code, as_texts(holidays)))))
        vars(self).update(
            day=int(text),
            phase=format_time_of_day(time),
            holidays=places,
            timezone=timezone,
            _zone=zone_table(timezone),
            _fixed=True,
            _first=FIRST,
            _last=LAST,
            _times=Times((time * SECOND,)),
        )
        if next(self.days(*_SOME_DECADE, 1), None) is None:
            raise ScheduleError(
                f"no month has {abs(self.day)} working days in {listed(places)}; "
                "write -1 for the last",
                "business_day",
            )

    def days(self, first: Day, last: Day, step: int) -> Iterator[tuple[Day, Times]]:
        for month in range(_month_of(first), _month_of(last) + 1)[::step]:
            working = _working_days(self.holidays, month)
            if abs(self.day) <= len(working):
                day = working[self.day - (self.day > 0)]
                if first <= day <= last:
                    yield day, self._times

    def in_words(self) -> str:
        words = f"at {self.phase} on the {place_in_order(self.day)} working day of every month"
        return f"{words}, by the holidays of {listed(self.holidays)}" if self.holidays else words

    def with_phase(self, phase: str | int) -> Schedule:
        return replace(self, phase=str(phase))


def _month_of(day: Day) -> int:
    """The month that holds `day`, counted from January of the year 0."""
    when = date_of(day)
    return when.year * 12 + when.month - 1


@lru_cache(2048)
def _working_days(places: tuple[str, ...], month: int) -> list[Day]:
    first = date(month // 12, month % 12 + 1, 1)
    days = range(day_of(first), day_of(first) + monthrange(first.year, first.month)[1])
    return list(filter(Exclusions(places=places).is_working_day, days))
