"""A recurrence rule in English."""

from collections.abc import Iterator

from rhythms.calendars.rrule_parts import UNITS, WITHIN_A_DAY, Parts
from rhythms.schedule import format_time_of_day
from rhythms.schedule.cron_fields import MONTHS
from rhythms.schedule.cron_words import listed, place_in_order, weekday_names
from rhythms.schedule.times import WEEKDAYS
from rhythms.schedule.units import DAY, HOUR, MINUTE, SECOND

_MOST_TIMES_LISTED = 6


def describe(parts: Parts) -> str:
    """A rule whose parts are all filled in: "every 2 weeks on Tuesday at 09:00"."""
    unit = UNITS[parts.freq]
    words = [f"every {unit}" if parts.interval == 1 else f"every {parts.interval} {unit}s"]
    if parts.bymonth:
        words.append(f"in {listed(MONTHS[month - 1] for month in parts.bymonth)}")
    if parts.byweekno:
        words.append(f"in the {_places(parts.byweekno)} week")
    if days := list(_days(parts)):
        words.append(f"on {' if it is '.join(days)}")
    phrase = " ".join([*words, *_times(parts)])
    movable = parts.freq in ("MONTHLY", "YEARLY") and any(abs(n) > 28 for n in parts.bymonthday)
    if parts.skip != "OMIT" and movable:
        side = "after" if parts.skip == "FORWARD" else "before"
        phrase += f", or on the nearest day {side} if the month is too short"
    if parts.bysetpos:
        phrase += f", only the {_places(parts.bysetpos)} of those in the {unit}"
    return phrase


def _days(parts: Parts) -> Iterator[str]:
    if parts.byyearday:
        yield f"the {_places(parts.byyearday)} day of the year"
    if parts.bymonthday:
        yield f"the {_places(parts.bymonthday)} day of the month"
    if parts.byday:
        plain = [day for day, nth in parts.byday if not nth]
        numbered = [f"the {_places((nth,))} {WEEKDAYS[day]}" for day, nth in parts.byday if nth]
        yield listed([weekday_names(plain), *numbered] if plain else numbered)


def _times(parts: Parts) -> Iterator[str]:
    hours, minutes, seconds = parts.byhour, parts.byminute, parts.bysecond
    if len(hours) * len(minutes) * len(seconds) <= _MOST_TIMES_LISTED:
        times = (3600 * h + 60 * m + s for h in hours for m in minutes for s in seconds)
        yield f"at {listed(map(format_time_of_day, times))}"
        return
    unit = WITHIN_A_DAY.get(parts.freq, DAY)
    for name, values, length, limit in (
        ("hour", hours, HOUR, 24),
        ("minute", minutes, MINUTE, 60),
        ("second", seconds, SECOND, 60),
    ):
        implied = len(values) == limit if length >= unit else values == (0,)
        if not implied:
            word = "in" if length > unit else "at"
            yield f"{word} {name}{'s' * (len(values) > 1)} {listed(map(str, values))}"


def _places(numbers: tuple[int, ...]) -> str:
    return listed(map(place_in_order, sorted(numbers, key=lambda number: (number < 0, number))))
