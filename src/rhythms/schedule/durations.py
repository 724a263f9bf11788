"""Lengths of time as people write them: "90s", "1h30m", "2 hours"."""

import re
from datetime import timedelta
from typing import TypeAlias

from rhythms.schedule.errors import ScheduleError, quoted
from rhythms.schedule.units import DAY, FIRST, HOUR, LAST, MICROSECOND, MINUTE, SECOND

Duration: TypeAlias = timedelta | int | float | str
"""A `timedelta`, a number of seconds, or text such as "1h30m"."""

_UNITS = {
    name: length
    for length, names in {
        7 * DAY: "w wk wks week weeks",
        DAY: "d day days",
        HOUR: "h hr hrs hour hours",
        MINUTE: "m min mins minute minutes",
        SECOND: "s sec secs second seconds",
        1000: "ms msec millisecond milliseconds",
        1: "us microsecond microseconds",
    }.items()
    for name in names.split()
}
_NUMBER = r"[0-9]{1,20}(?:\.[0-9]{1,20})?|\.[0-9]{1,20}"
_PART = rf"({_NUMBER})\s*([a-z]+)(?:[\s,]+(?:and\s+)?)?"
_HOW = 'write a number of seconds, or text such as "90s", "1h30m" or "3d"'


def duration_micros(value: Duration, *, signed: bool = False) -> int:
    """The length in microseconds. A negative one is refused unless `signed`."""
    length: float
    if isinstance(value, timedelta):
        length = value // MICROSECOND
    elif isinstance(value, str):
        length = _read(value)
    elif isinstance(value, int | float) and not isinstance(value, bool):
        length = value * SECOND
    else:
        raise ScheduleError(f"{quoted(value)} is not a duration; {_HOW}")
    if not abs(length) <= LAST - FIRST:
        raise ScheduleError(f"a duration must be a number, and under 10,000 years; {_HOW}")
    if length < 0 and not signed:
        raise ScheduleError(f"the duration {quoted(value)} is negative; {_HOW}")
    return round(length)


def parse_duration(value: Duration, *, signed: bool = False) -> timedelta:
    """The length as a `timedelta`. A negative one is refused unless `signed`."""
    return MICROSECOND * duration_micros(value, signed=signed)


def format_duration(duration: timedelta) -> str:
    """Short text, such as "1h30m", that `parse_duration` reads back exactly."""
    rest = duration // MICROSECOND
    if rest < 0:
        return "-" + format_duration(-duration)
    if 0 < rest < SECOND:
        return _decimal(rest, 3) + "ms"
    text = ""
    for unit in "dhm":
        number, rest = divmod(rest, _UNITS[unit])
        if number:
            text += f"{number}{unit}"
    return text + _decimal(rest, 6) + "s" if rest or not text else text


def _decimal(number: int, places: int) -> str:
    whole, fraction = divmod(number, 10**places)
    return f"{whole}.{fraction:0{places}}".rstrip("0").rstrip(".")


def _read(value: str) -> int:
    text = value.strip().lower()
    sign = -1 if text.startswith("-") else 1
    if text.startswith(("-", "+")):
        text = text[1:].lstrip()
    if re.fullmatch(_NUMBER, text):
        text += "s"
    if not re.fullmatch(f"(?:{_PART})++", text):
        raise ScheduleError(f"{quoted(value)} is not a duration; {_HOW}")
    total = 0
    for number, unit in re.findall(_PART, text):
        if unit.startswith(("mo", "y")):
            raise ScheduleError(
                f"{quoted(value)} has no fixed length, as months and years vary; "
                'write days ("30d"), or use a monthly period or cron'
            )
        if unit not in _UNITS:
            raise ScheduleError(f"{quoted(value)} has an unknown unit; use ms, s, m, h, d or w")
        whole, _, fraction = number.partition(".")
        total += int(whole + fraction) * _UNITS[unit] // 10 ** len(fraction)
    return sign * total
