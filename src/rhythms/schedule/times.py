"""Times of day and days of the week as people write them: "6:30 pm", "mon-fri"."""

import re
from collections.abc import Iterable

from rhythms.schedule.errors import ScheduleError, quoted

WEEKDAYS = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")

_NAMED_TIMES = {"midnight": 0, "noon": 12 * 3600}
_TIME = r"([0-9]{1,2})(?::([0-5][0-9])(?::([0-5][0-9]))?)?\s*(?:([ap])\.?m\.?)?"
_NAMED_DAYS = {"weekday": "mon-fri", "weekend": "sat-sun"}


def parse_time_of_day(text: str) -> int:
    """Seconds since midnight, from "06:00", "6:00", "06:00:30", "6am" or "6:30 pm"."""
    plain = str(text).strip().lower()
    if plain in _NAMED_TIMES:
        return _NAMED_TIMES[plain]
    if match := re.fullmatch(_TIME, plain):
        hour, minute, second = (int(part or 0) for part in match.groups()[:3])
        if match[4] and 1 <= hour <= 12:
            return (hour % 12 + 12 * (match[4] == "p")) * 3600 + minute * 60 + second
        # A bare "6" could be morning or evening.
        if match[2] and not match[4] and hour < 24:
            return hour * 3600 + minute * 60 + second
    raise ScheduleError(
        f'{quoted(text)} is not a time of day; write "00:00" to "23:59", "6am" or "6:30 pm"'
    )


def format_time_of_day(seconds: int) -> str:
    """Text such as "06:00", with seconds only where there are some."""
    text = f"{seconds // 3600:02}:{seconds // 60 % 60:02}"
    return f"{text}:{seconds % 60:02}" if seconds % 60 else text


def parse_weekdays(text: str) -> frozenset[int]:
    """The days (Sunday is 0) in "mon", "Monday", "mon,thu", "mon-fri" or "weekends"."""
    days: set[int] = set()
    for item in re.split(r",|\band\b", text.lower()):
        item = _NAMED_DAYS.get(item.strip().removesuffix("s"), item)
        start, *end = re.split(r"-|\N{EN DASH}|\bto\b", item, maxsplit=1)
        first, last = _weekday(start), _weekday(end[0] if end else start)
        days.update((first + step) % 7 for step in range((last - first) % 7 + 1))
    return frozenset(days)


def format_weekdays(days: Iterable[int]) -> str:
    """Text such as "mon-wed,fri", which both `parse_weekdays` and cron read."""
    return ",".join(
        "-".join(WEEKDAYS[day % 7][:3].lower() for day in run)
        for run in runs(day or 7 for day in days)
    )


def runs(numbers: Iterable[int]) -> list[tuple[int, ...]]:
    """The numbers in order: `(first, last)` for three or more in a row, else `(number,)`."""
    groups: list[list[int]] = []
    for number in sorted(numbers):
        if groups and groups[-1][-1] == number - 1:
            groups[-1].append(number)
        else:
            groups.append([number])
    return [
        run
        for group in groups
        for run in ([(group[0], group[-1])] if len(group) > 2 else [(each,) for each in group])
    ]


def _weekday(text: str) -> int:
    word = text.strip().removesuffix("s")
    for number, name in enumerate(WEEKDAYS):
        if len(word) >= 3 and name.lower().startswith(word):
            return number
    raise ScheduleError(
        f'{quoted(text.strip())} is not a day of the week; write "mon", "mon,thu" or "mon-fri"'
    )
