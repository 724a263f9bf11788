"""A parsed cron expression in English."""

from collections.abc import Callable, Iterable

from rhythms.schedule.cron_fields import LAST_IN_MONTH, MONTHS, Field, either_day
from rhythms.schedule.times import WEEKDAYS, format_time_of_day, runs

_MOST_TIMES_LISTED = 6
_NTH = {1: "first", 2: "second", 3: "third", 4: "fourth", 5: "fifth", LAST_IN_MONTH: "last"}


def describe(
    seconds: Field, minutes: Field, hours: Field, dates: Field, months: Field, weekdays: Field
) -> str:
    """The six fields as one phrase, such as "at 09:00 on the 1st, and on every Monday"."""
    days = describe_days(dates, months, weekdays)
    if len(seconds.values) * len(minutes.values) * len(hours.values) <= _MOST_TIMES_LISTED:
        times = listed(
            format_time_of_day(hour * 3600 + minute * 60 + second)
            for hour in hours.values
            for minute in minutes.values
            for second in seconds.values
        )
        return f"at {times} {days}"
    cycle = _cycle(seconds.values, minutes.values, hours.values)
    return cycle if days == "every day" else f"{cycle}, {days}"


def describe_days(dates: Field, months: Field, weekdays: Field) -> str:
    """The three day fields as one phrase, which says whether a day must match both or either."""
    any_date, any_weekday = len(dates.values) == 31, len(weekdays.values) == 7
    either = either_day(dates, weekdays)
    all_year = len(months.values) == 12
    in_months = ranges(months.values, lambda month: MONTHS[month - 1])
    during = "" if all_year else f" in {in_months}"
    of_months = f" of {'every month' if all_year else in_months}"
    if (any_date or any_weekday) if either else (any_date and any_weekday):
        return f"every day{during}"
    if any_date:
        return f"on {_weekdays(weekdays)}{of_months if weekdays.specials else during}"
    if any_weekday:
        short = all_year and not dates.specials and dates.values[0] > 28
        return f"on {_dates(dates)}{of_months}{' that has one' * short}"
    months_too = during and f",{during}"
    if either:
        return f"on {_dates(dates)}, and on {_weekdays(weekdays)}{months_too}"
    names = weekday_names(weekdays.values, "or")
    return f"on {_dates(dates)}, but only if it is a {names}{months_too}"


def listed(words: Iterable[str], conjunction: str = "and") -> str:
    """Words as a list: "a, b and c"."""
    *others, last = words
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def weekday_names(days: Iterable[int], conjunction: str = "and") -> str:
    """Days of the week (Sunday is 0) in words: "Monday to Wednesday and Friday"."""
    return ranges([day or 7 for day in days], lambda day: WEEKDAYS[day % 7], conjunction)


def _cycle(seconds: list[int], minutes: list[int], hours: list[int]) -> str:
    """Times of day that are too many to list."""
    parts = []
    if seconds != [0]:
        parts.append(_every(seconds, 60, "second") or f"at {_numbered(seconds, 'second')}")
    # "Every 5 seconds, every 10 minutes" would contradict itself.
    ticking = _every(seconds, 60, "second")
    every_few_minutes = None if ticking and len(minutes) < 60 else _every(minutes, 60, "minute")
    if every_few_minutes:
        if not ticking:
            parts.append(every_few_minutes)
    elif parts:
        parts.append(f"in {_numbered(minutes, 'minute')}")
    elif minutes != [0]:
        parts.append(f"at {_numbered(minutes, 'minute')}")

    every_few_hours = _every(hours, 24, "hour")
    if not parts and every_few_hours:
        return every_few_hours
    phrase = ", ".join(parts) or "every hour"
    if parts and not every_few_minutes:
        if every_few_hours:
            return f"{phrase}{' of' if len(hours) == 24 else ','} {every_few_hours}"
        phrase += " of every hour"
    if len(hours) == 24:
        return phrase
    if hours == list(range(hours[0], hours[-1] + 1)):
        first = format_time_of_day(hours[0] * 3600 + minutes[0] * 60 + seconds[0])
        last = format_time_of_day(hours[-1] * 3600 + minutes[-1] * 60 + seconds[-1])
        return f"{phrase} from {first} to {last}"
    return f"{phrase.removesuffix(' of every hour')} in {_numbered(hours, 'hour')}"


def _every(values: list[int], size: int, unit: str) -> str | None:
    """A phrase like "every 15 minutes", only if it is true: `*/7` ends on a short step."""
    step = size // len(values)
    if len(values) > 1 and size % step == 0 and values == list(range(0, size, step)):
        return f"every {unit}" if step == 1 else f"every {step} {unit}s"
    return None


def _numbered(values: list[int], unit: str) -> str:
    return f"{unit}{'s' * (len(values) > 1)} {ranges(values, str)}"


def _dates(dates: Field) -> str:
    if dates.values == list(range(1, 32, 2)):
        words = ["every odd date"]
    else:
        words = [f"the {ranges(dates.values, ordinal)}"] if dates.values else []
    for special, date, _ in dates.specials:
        if date == LAST_IN_MONTH:
            words.append("the last weekday")
        elif special == "W":
            words.append(f"the weekday nearest the {ordinal(date)}")
    if from_end := [before + 1 for special, before, _ in dates.specials if special == "L"]:
        words.append(f"the {ranges(from_end, lambda place: place_in_order(-place))} day")
    return listed(words)


def _weekdays(weekdays: Field) -> str:
    words = []
    if weekdays.values:
        names = weekday_names(weekdays.values)
        words.append(names if " to " in names else f"every {names}")
    return listed(words + [f"the {_NTH[nth]} {WEEKDAYS[day]}" for _, day, nth in weekdays.specials])


def ranges(values: Iterable[int], name: Callable[[int], str], conjunction: str = "and") -> str:
    """Numbers as a list of names, with three or more in a row as "a to c"."""
    return listed((" to ".join(map(name, run)) for run in runs(values)), conjunction)


def place_in_order(number: int) -> str:
    """A place that counts from the end if it is negative: "3rd", "last", "2nd last"."""
    return ordinal(number) if number > 0 else "last" if number == -1 else f"{ordinal(-number)} last"


def ordinal(number: int) -> str:
    """A number as a place in order: "1st", "12th"."""
    suffix = (
        "th" if 11 <= number % 100 <= 13 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    )
    return f"{number}{suffix}"
