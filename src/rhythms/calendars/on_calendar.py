"""Schedules written as systemd's calendar events."""

from bisect import bisect_left, bisect_right
from calendar import monthrange
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import date
from functools import lru_cache
from itertools import product

from rhythms.calendars.calendar_event import SHORTHANDS, CalendarEvent, parse_event, split_zone
from rhythms.calendars.day_by_day import DayByDay, Times
from rhythms.schedule import (
    Schedule,
    ScheduleError,
    cron_words,
    format_time_of_day,
    parse_time_of_day,
)
from rhythms.schedule.cron_fields import Field
from rhythms.schedule.errors import errors_in_field
from rhythms.schedule.offsets import zone_table
from rhythms.schedule.units import (
    FIRST,
    HOUR,
    LAST,
    MINUTE,
    NEVER,
    SECOND,
    Day,
    date_of,
    day_of,
    weekday_of,
)
from rhythms.schedule.zones import stated_zone

# These years have every shape that a year can have, by its length and its first weekday.
_EVERY_SHAPE = range(2001, 2029)


@dataclass(frozen=True, init=False)
class OnCalendar(DayByDay):
    """The times that a systemd calendar event selects, such as "Mon..Fri *-*-* 06:30".

    A zone that ends the expression becomes `timezone`.
    """

    kind = "on_calendar"

    expression: str

    _event: CalendarEvent = field(init=False, repr=False, compare=False)
    _times: Times = field(init=False, repr=False, compare=False)

    def __init__(self, expression: str, timezone: str | None = None) -> None:
        timezone = stated_zone(timezone)
        try:
            expression, own_zone = split_zone(expression)
            event = parse_event(expression)
            if timezone and own_zone not in (None, timezone):
                raise ScheduleError(
                    f"the event is in {own_zone} but the timezone is {timezone}; state only one"
                )
        except ScheduleError as error:
            error.field = "on_calendar"
            raise
        timezone = timezone or own_zone
        occurs = any(_days_in(event, year) for year in event.years or _EVERY_SHAPE)
        vars(self).update(
            expression=expression,
            timezone=timezone,
            _zone=zone_table(timezone),
            _fixed=not event.wildcard,
            _first=FIRST if occurs else NEVER,
            _last=LAST,
            _event=event,
            _times=_times(event.hours, event.minutes, event.seconds),
        )

    def days(self, first: Day, last: Day, step: int) -> Iterator[tuple[Day, Times]]:
        years = range(date_of(first).year, date_of(last).year + 1)
        stated = self._event.years
        for year in ([each for each in stated if each in years] if stated else years)[::step]:
            days = _days_in(self._event, year)
            for index in range(bisect_left(days, first), bisect_right(days, last))[::step]:
                yield days[index], self._times

    def in_words(self) -> str:
        event = self._event
        from_end = tuple(("L", day - 1, 0) for day in event.days)
        dates = Field(0, True, from_end) if event.from_end else _field(event.days)
        seconds, minutes, hours = map(_field, (event.seconds, event.minutes, event.hours))
        words = cron_words.describe(
            seconds, minutes, hours, dates, _field(event.months), _field(event.weekdays)
        )
        return f"{words}, in {cron_words.ranges(event.years, str)}" if event.years else words

    def with_phase(self, phase: str | int) -> Schedule:
        if len(self._times.values) != 1:
            return super().with_phase(phase)
        with errors_in_field("phase"):
            time = format_time_of_day(parse_time_of_day(str(phase)))
        words = SHORTHANDS.get(self.expression.lower(), self.expression).split()
        days = [word for word in words if ":" not in word]
        return replace(self, expression=" ".join([*days, time]))


@lru_cache(512)
def _days_in(event: CalendarEvent, year: int) -> list[Day]:
    days: list[Day] = []
    for month in event.months:
        eve, length = day_of(date(year, month, 1)) - 1, monthrange(year, month)[1]
        dates = [length + 1 - day for day in reversed(event.days)] if event.from_end else event.days
        days += (eve + each for each in dates if each <= length)
    return [day for day in days if weekday_of(day) in event.weekdays]


@lru_cache(64)
def _times(hours: tuple[int, ...], minutes: tuple[int, ...], seconds: tuple[int, ...]) -> Times:
    combined = product(hours, minutes, seconds)
    return Times(tuple(h * HOUR + m * MINUTE + s * SECOND for h, m, s in combined))


def _field(values: Iterable[int]) -> Field:
    # Starred, because a day must match both its date and its weekday.
    return Field(sum(1 << value for value in values), starred=True)
