"""Cron the slow and obvious way: ask of each minute whether it fires.

It shares nothing with the product. It reads the clocks through `zoneinfo` alone.
"""

import calendar
from datetime import UTC, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo, available_timezones
from zoneinfo._zoneinfo import ZoneInfo as ZoneFile  # Only this one shows a file's transitions.

MINUTE = timedelta(minutes=1)
THREE_HOURS = timedelta(hours=3)
ZONES = sorted(z for z in available_timezones() if not z.endswith(("localtime", "Factory")))


def selected(field, low, high):
    values = set()
    for item in field.split(","):
        if not any(mark in item for mark in "LW#"):
            span, _, step = item.partition("/")
            first, _, last = span.partition("-")
            if span == "*":
                first, last = low, high
            values.update(
                range(int(first), int(last or (high if step else first)) + 1, int(step or 1))
            )
    return values


class SlowCron:
    """Six fields, seconds first, with numbers for names."""

    def __init__(self, expression):
        second, minute, hour, self.dates, month, self.weekdays = expression.split()
        self.fixed = not (minute.startswith("*") or hour.startswith("*"))
        self.times = selected(hour, 0, 23), selected(minute, 0, 59), selected(second, 0, 59)
        self.months = selected(month, 1, 12)
        self.on_day = cache(self.on_day)

    def matches(self, wall):
        hours, minutes, seconds = self.times
        on_time = wall.hour in hours and wall.minute in minutes and wall.second in seconds
        return on_time and self.on_day(wall.date())

    def on_day(self, day):
        length = calendar.monthrange(day.year, day.month)[1]
        workdays = [n for n in range(1, length + 1) if day.replace(day=n).weekday() < 5]
        by_date = day.day in selected(self.dates, 1, 31)
        for item in self.dates.split(","):
            if item == "L":
                by_date |= day.day == length
            elif item == "LW":
                by_date |= day.day == workdays[-1]
            elif item.endswith("W") and (wanted := int(item[:-1])) <= length:
                by_date |= day.day == min((abs(n - wanted), n) for n in workdays)[1]

        weekday = day.isoweekday() % 7
        by_weekday = weekday in {each % 7 for each in selected(self.weekdays, 0, 7)}
        for item in self.weekdays.split(","):
            if item.endswith("L"):
                by_weekday |= weekday == int(item[0]) % 7 and day.day + 7 > length
            elif "#" in item:
                by_weekday |= weekday == int(item[0]) % 7 and (day.day + 6) // 7 == int(item[2])

        both = self.dates.startswith("*") or self.weekdays.startswith("*")
        return day.month in self.months and (all if both else any)([by_date, by_weekday])


def readings(zone, start, end, step=MINUTE):
    """For each step: the instant, what the clocks show, the times that a small gap skipped just
    before, and whether this is the second pass of a small repeat."""
    info, result, instant = ZoneInfo(zone), [], start
    previous = (start - step).astimezone(info).replace(tzinfo=None)
    while instant <= end:
        local = instant.astimezone(info)
        wall = local.replace(tzinfo=None)
        gap = wall - previous - step
        skipped = [previous + step * n for n in range(1, gap // step + 1) if gap < THREE_HOURS]
        repeat = local.replace(fold=0).utcoffset() - local.utcoffset()
        result.append((instant, wall, skipped, timedelta() < repeat <= THREE_HOURS))
        instant, previous = instant + step, wall
    return result


def fires(matches, fixed, clock_readings):
    """The instants among `clock_readings` that fire, under the daylight-saving rule."""
    return [
        instant
        for instant, wall, skipped, second_pass in clock_readings
        if (matches(wall) and not (fixed and second_pass)) or (fixed and any(map(matches, skipped)))
    ]


@cache
def changes(zone):
    """The changes of offset that the zone's file lists: the instant, the old offset and the new."""
    info, found = ZoneInfo(zone), []
    for timestamp in ZoneFile(zone)._trans_utc:
        if timestamp > -(2**35):
            instant = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=timestamp)
            old = (instant - timedelta(seconds=1)).astimezone(info).utcoffset()
            if old != (new := instant.astimezone(info).utcoffset()):
                found.append((instant, old, new))
    return found


def changes_in_year(zone, year):
    """The same for a year beyond the file's list, found a day and then a quarter hour at a time."""
    info, quarter = ZoneInfo(zone), 15 * MINUTE

    def offset(instant):
        return instant.astimezone(info).utcoffset()

    days = [datetime(year, 1, 1, tzinfo=UTC) + timedelta(days=n) for n in range(365)]
    return [
        (instant, offset(instant - quarter), offset(instant))
        for day in days
        if offset(day) != offset(day + timedelta(days=1))
        for instant in (day + quarter * n for n in range(1, 97))
        if offset(instant) != offset(instant - quarter)
    ]
