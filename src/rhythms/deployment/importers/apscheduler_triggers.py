"""APScheduler 3's triggers, as the keys of a schedule."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from apscheduler.triggers.combining import OrTrigger
from apscheduler.triggers.cron import CronTrigger
from apscheduler.triggers.cron.expressions import (
    LastDayOfMonthExpression,
    WeekdayPositionExpression,
)
from apscheduler.triggers.cron.fields import MAX_VALUES, MIN_VALUES
from apscheduler.triggers.date import DateTrigger
from apscheduler.triggers.interval import IntervalTrigger

from rhythms.calendars import schedule_from_keys
from rhythms.deployment.importers.schedule_keys import (
    WEEKDAYS,
    cron_field,
    duration,
    instant,
    name_of_zone,
    on_both,
)
from rhythms.model.errors import InvalidInput
from rhythms.schedule import ScheduleError

Keys = dict[str, Any]

# The dates on which the first to fifth, and the last, of a weekday can fall.
_POSITIONS = (*(range(first, min(first + 7, 32)) for first in range(1, 32, 7)), range(-7, 0))


def trigger_keys(trigger: Any) -> Keys:
    """The keys of the schedule with the fire times of `trigger`, without its jitter."""
    # A subclass may fire whenever it likes.
    kind = type(trigger)
    if kind is CronTrigger:
        return _bounded(_cron(trigger), trigger, trigger.start_date)
    if kind is IntervalTrigger:
        anchor = instant(trigger.start_date, name_of_zone(trigger.timezone))
        return _bounded({"every": duration(trigger.interval), "anchor": anchor}, trigger, None)
    if kind is DateTrigger:
        zone = "UTC"
        with suppress(InvalidInput):
            zone = name_of_zone(trigger.run_date.tzinfo)
        return {"at": instant(trigger.run_date, zone), "timezone": zone}
    if kind is OrTrigger and trigger.triggers:
        members = [trigger_keys(each) for each in trigger.triggers]
        return {"schedules": members, "timezone": members[0]["timezone"]}
    # Releases before 3.11 have no such module to import.
    if kind.__module__ == "apscheduler.triggers.calendarinterval":
        return _calendar_interval(trigger)
    raise InvalidInput(f"no schedule stands for its {kind.__name__}; declare it by hand")


def _bounded(keys: Keys, trigger: Any, starts: Any) -> Keys:
    zone = name_of_zone(trigger.timezone)
    given = {"starts": starts, "ends": trigger.end_date}
    bounds = {key: instant(moment, zone) for key, moment in given.items() if moment}
    if bounds and keys.keys() & given.keys():
        keys = {"schedules": [keys]}
    return keys | bounds | {"timezone": zone}


def _cron(trigger: Any) -> Keys:
    fields = {field.name: field for field in trigger.fields}
    members = [
        keys | bounds
        for years, bounds in _years(fields["year"])
        for keys in (_rules if years > 1 or len(_values(fields["week"])) < 53 else _expressions)(
            fields, years
        )
    ]
    members = list(filter(_occurs, members))
    if not members:
        raise InvalidInput("no day fits all of its fields, so it never fires")
    return members[0] if len(members) == 1 else {"schedules": members}


def _occurs(keys: Keys) -> bool:
    """A rule that no day fits is refused, although it may be one of several that do."""
    try:
        schedule_from_keys(keys)
    except ScheduleError as error:
        return "never occurs" not in str(error)
    return True


def _years(field: Any) -> Iterator[tuple[int, Keys]]:
    """Each part of the year field, as its step and its bounds."""
    for expression in field.expressions:
        years = _range(expression, "year")
        bounds = {}
        if years.start > MIN_VALUES["year"] or years.step > 1:
            bounds["starts"] = f"{years.start}-01-01"
        if years.stop <= MAX_VALUES["year"]:
            bounds["ends"] = f"{years[-1]}-12-31"
        yield years.step, bounds


def _expressions(fields: dict[str, Any], _: int) -> Iterator[Keys]:
    """Cron expressions that together have the trigger's days and times."""
    time = f"{_time_field(fields['minute'])} {_time_field(fields['hour'])}"
    seconds: Keys = {}
    if _values(fields["second"]) != {0}:
        time, seconds = f"{_time_field(fields['second'])} {time}", {"seconds": True}
    months, weekdays = cron_field(_values(fields["month"]), 12), _weekdays(fields)
    if dates := _values(fields["day"]):
        yield on_both(time, cron_field(dates, 31), months, weekdays) | seconds
    for each in fields["day"].expressions:
        if isinstance(each, LastDayOfMonthExpression):
            yield on_both(time, "L", months, weekdays) | seconds
        elif isinstance(each, WeekdayPositionExpression) and _in_cron(each.weekday) in weekdays:
            day = f"{WEEKDAYS[_in_cron(each.weekday)].upper()}#{'12345L'[each.option_num]}"
            yield {"cron": f"{time} * {months} {day}"} | seconds


def _rules(fields: dict[str, Any], years: int) -> Iterator[Keys]:
    """Recurrence rules, for the weeks of the year and the steps of years that cron lacks."""
    weekdays, dates = _weekdays(fields), _values(fields["day"])
    days: list[tuple[Collection[int], Collection[int]]] = [(dates, weekdays)] if dates else []
    for each in fields["day"].expressions:
        if isinstance(each, LastDayOfMonthExpression):
            days.append(([-1], weekdays))
        elif isinstance(each, WeekdayPositionExpression) and _in_cron(each.weekday) in weekdays:
            days.append((_POSITIONS[each.option_num], [_in_cron(each.weekday)]))
    for monthdays, names in days:
        parts: dict[str, Collection[int | str]] = {
            "INTERVAL": [years] if years > 1 else [],
            "BYMONTH": _unless_all(_values(fields["month"]), 12),
            "BYWEEKNO": _unless_all(_values(fields["week"]), 53),
            "BYMONTHDAY": _unless_all(monthdays, 31),
            "BYDAY": [WEEKDAYS[day][:2].upper() for day in sorted(names)],
            **{f"BY{n.upper()}": sorted(_values(fields[n])) for n in ("hour", "minute", "second")},
        }
        written = (f"{key}={','.join(map(str, each))}" for key, each in parts.items() if each)
        yield {"rrule": ";".join(["FREQ=YEARLY", *written])}


def _unless_all(values: Collection[int], size: int) -> list[int]:
    return [] if len(values) == size else sorted(values)


def _time_field(field: Any) -> str:
    # A field that starts with "*" follows the clocks when they change, as APScheduler's does.
    if len(field.expressions) == 1 and str(field).startswith("*"):
        return str(field)
    return cron_field(_values(field), MAX_VALUES[field.name] + 1)


def _weekdays(fields: dict[str, Any]) -> set[int]:
    return {_in_cron(day) for day in _values(fields["day_of_week"])}


def _in_cron(weekday: int) -> int:
    """APScheduler counts from Monday, and cron from Sunday."""
    return (weekday + 1) % 7


def _values(field: Any) -> set[int]:
    """The numbers that a field selects, without "last" and days such as "2nd fri"."""
    special = LastDayOfMonthExpression, WeekdayPositionExpression
    plain = (each for each in field.expressions if not isinstance(each, special))
    return {value for each in plain for value in _range(each, field.name)}


def _range(expression: Any, name: str) -> range:
    first, last = getattr(expression, "first", MIN_VALUES[name]), getattr(expression, "last", None)
    return range(first, (MAX_VALUES[name] if last is None else last) + 1, expression.step or 1)


def _calendar_interval(trigger: Any) -> Keys:
    months, days = 12 * trigger.years + trigger.months, 7 * trigger.weeks + trigger.days
    if months and days:
        raise InvalidInput("no schedule steps by months and days together; declare it by hand")
    hour, minute, second = trigger.__getstate__()["time"]
    keys = {
        "rrule": f"FREQ={'MONTHLY' if months else 'DAILY'};INTERVAL={months or days}",
        "starts": f"{trigger.start_date} {hour:02}:{minute:02}:{second:02}",
        "ends": trigger.end_date and str(trigger.end_date),
        "timezone": name_of_zone(trigger.timezone),
    }
    return {key: value for key, value in keys.items() if value}
