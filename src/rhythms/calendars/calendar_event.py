"""The grammar of systemd's calendar events, as in `OnCalendar=Mon..Fri *-*-* 06:30`."""

import re
from dataclasses import dataclass
from functools import lru_cache

from rhythms.schedule import ScheduleError, from_micros, zone_name
from rhythms.schedule.cron_fields import DATES, HOURS, MINUTES, MONTH, SECONDS, Unit
from rhythms.schedule.errors import quoted
from rhythms.schedule.times import WEEKDAYS
from rhythms.schedule.units import SECOND

LONGEST_EVENT = 1000

SHORTHANDS = {
    "minutely": "*:*",
    "hourly": "*:00",
    "daily": "00:00",
    "weekly": "mon",
    "monthly": "*-01",
    "quarterly": "01/3-01",
    **dict.fromkeys(("semiannually", "semi-annually", "biannually", "bi-annually"), "01,07-01"),
    **dict.fromkeys(("yearly", "annually"), "01-01"),
}

_YEARS = Unit("year", 1970, 2199, "")
_FROM_END = Unit("day from the end", 1, 28, "")
# Weeks start on Monday here, so that Sat..Sun is a range.
_WEEKDAYS = {
    spelling.lower(): number or 7
    for number, name in enumerate(WEEKDAYS)
    for spelling in (name, name[:3])
}
_EVENT = re.compile(
    r"(?:(?P<weekdays>[a-z][a-z.,-]*)(?: |$))?"
    r"(?:(?:(?P<year>[^ :~-]+)-)?(?P<month>[^ :~-]+)(?P<mark>[~-])(?P<day>[^ :~-]+)(?: |$))?"
    r"(?:(?P<hour>[^ :]+):(?P<minute>[^ :]+)(?::(?P<second>[^ :]+))?)?"
)
_EXAMPLE = 'write weekdays, a date and a time, as in "Mon..Fri *-*-* 06:30"'


@dataclass(frozen=True, slots=True)
class CalendarEvent:
    """The values that each part of an event selects, in order. Sunday is 0."""

    weekdays: tuple[int, ...]
    years: tuple[int, ...] | None
    """None stands for every year."""
    months: tuple[int, ...]
    days: tuple[int, ...]
    from_end: bool
    """Whether `days` count back from the end of the month, whose last day is 1."""
    hours: tuple[int, ...]
    minutes: tuple[int, ...]
    seconds: tuple[int, ...]
    wildcard: bool
    """Whether the hour or the minute is `*`, which decides the daylight-saving rule."""


def split_zone(text: str) -> tuple[str, str | None]:
    """The event without the zone that may end it, and that zone."""
    if not isinstance(text, str) or not text.strip() or len(text) > LONGEST_EVENT:
        raise ScheduleError(
            f"a calendar event is text of 1 to {LONGEST_EVENT:,} characters; {_EXAMPLE}"
        )
    *words, last = text.split()
    zone = None
    if words and last[0].isalpha() and last[:3].lower() not in _WEEKDAYS:
        zone = zone_name(last)
    else:
        words.append(last)
    event = " ".join(words)
    if re.fullmatch(r"@[0-9]{1,10}", event):
        return f"{from_micros(int(event[1:]) * SECOND):%Y-%m-%d %H:%M:%S}", "UTC"
    return event, zone


@lru_cache(256)
def parse_event(text: str) -> CalendarEvent:
    """Read the event that `split_zone` gave."""
    match = _EVENT.fullmatch(SHORTHANDS.get(text.lower(), text.lower()))
    if not match:
        raise ScheduleError(f"{quoted(text)} is not a calendar event; {_EXAMPLE}")
    year, month, day = (match[part] or "*" for part in ("year", "month", "day"))
    hour, minute, second = (match[part] or "0" for part in ("hour", "minute", "second"))
    from_end = match["mark"] == "~" and day != "*"
    return CalendarEvent(
        weekdays=_weekdays(match["weekdays"] or "mon..sun"),
        years=None if year == "*" else _values(year, _YEARS),
        months=_values(month, MONTH),
        days=_values(day, _FROM_END if from_end else DATES),
        from_end=from_end,
        hours=_values(hour, HOURS),
        minutes=_values(minute, MINUTES),
        seconds=_values(second, SECONDS),
        wildcard="*" in (hour, minute),
    )


def _weekdays(text: str) -> tuple[int, ...]:
    days: set[int] = set()
    for item in text.removesuffix(",").split(","):
        names = re.split(r"\.\.|-", item, maxsplit=1)
        if not all(name in _WEEKDAYS for name in names):
            raise ScheduleError(
                f"{quoted(item)} is not a weekday or a range of them; write Mon, Sat,Sun or "
                "Mon..Fri, or a word such as daily or quarterly alone"
            )
        first, last = _WEEKDAYS[names[0]], _WEEKDAYS[names[-1]]
        if first > last:
            raise ScheduleError(
                f"the range {quoted(item)} wraps past Sunday; "
                f"write {names[0]}..sun,mon..{names[-1]}"
            )
        days.update(day % 7 for day in range(first, last + 1))
    return tuple(sorted(days))


def _values(text: str, unit: Unit) -> tuple[int, ...]:
    if text == "*":
        return tuple(range(unit.low, unit.high + 1))
    return tuple(sorted({value for item in text.split(",") for value in _range(item, unit)}))


def _range(item: str, unit: Unit) -> range:
    match = re.fullmatch(r"([0-9]+)(?:\.\.([0-9]+))?(?:/([0-9]+))?", item)
    if not match:
        fraction = unit is SECONDS and re.search(r"[0-9]\.[0-9]", item)
        forms = f"*, or a list of items like {unit.low}, {unit.low}..{unit.high} or {unit.low}/2"
        remedy = "whole seconds" if fraction else forms
        raise ScheduleError(f"the {unit.name} {quoted(item)} cannot be read; write {remedy}")
    first, step = _value(match[1], unit), int(match[3] or 1)
    if step == 0:
        raise ScheduleError(f"the step in {quoted(item)} is 0; write a step of 1 or more")
    if match[2] or not match[3]:
        values = range(first, _value(match[2] or match[1], unit) + 1, step)
        if not values:
            raise ScheduleError(f"the range {quoted(item)} ends before it starts; write two ranges")
        return values
    # An open range runs forward in time, which from the end of a month means counting down.
    values = range(first, 0, -step) if unit is _FROM_END else range(first, unit.high + 1, step)
    if len(values) < 2:
        raise ScheduleError(
            f"the {unit.name} {quoted(item)} never repeats, as a step starts over with its part; "
            f"write {first}, or use an interval (every) for a longer cycle"
        )
    return values


def _value(text: str, unit: Unit) -> int:
    value = int(text)
    if unit is _YEARS and value < 100:
        value += 2000 if value < 70 else 1900
    if not unit.low <= value <= unit.high:
        raise ScheduleError(
            f"the {unit.name} {quoted(text)} is out of range; write {unit.low} to {unit.high}"
        )
    return value
