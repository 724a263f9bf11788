"""Converts instants between `datetime`, integers and text."""

import re
from datetime import date, datetime

from rhythms.schedule.errors import ScheduleError, quoted
from rhythms.schedule.offsets import zone_table
from rhythms.schedule.times import format_time_of_day, parse_time_of_day
from rhythms.schedule.units import DAY, EPOCH, FIRST, LAST, MICROSECOND, SECOND, Wall, day_of
from rhythms.schedule.units import Micros as Micros
from rhythms.schedule.zones import zone_name

_ISO_TIME = r"T\d\d(?::?\d\d(?::?\d\d(?:[.,]\d+)?)?)?(?:Z|[+-][\d:]+)?"
_ISO = rf"\d{{4}}-?(?:\d\d-?\d\d|W\d\d-?\d)(?:{_ISO_TIME})?"


def to_micros(instant: datetime) -> Micros:
    """An aware `datetime` as microseconds since the epoch. A naive one is refused."""
    try:
        since = instant - EPOCH
    except TypeError:
        raise not_an_instant(instant) from None
    return since.days * DAY + since.seconds * SECOND + since.microseconds


def from_micros(instant: Micros) -> datetime:
    """Microseconds since the epoch as a `datetime` in UTC."""
    return EPOCH + MICROSECOND * instant


def not_an_instant(value: object) -> ScheduleError:
    """The error for a value that is not an aware `datetime`."""
    if isinstance(value, datetime):
        return ScheduleError(
            f"the datetime {value} is naive; give it a time zone, as in datetime.now(UTC)"
        )
    return ScheduleError(f"{quoted(value)} is not a datetime; give one with a time zone")


def parse_instant(text: str, timezone: str | None = None) -> datetime:
    """The instant, in UTC, that ISO 8601 text names, such as "2027-03-01 09:00+01:00".

    Text with no offset is read on the clocks of `timezone`. If they skip that time it means the
    first instant after the gap, and if they repeat it, the first pass.
    """
    written = read_datetime(text)
    if written.tzinfo is not None:
        instant = to_micros(written)
    elif timezone is not None:
        instant = zone_table(zone_name(timezone)).instant_at(wall_of(written))
    else:
        raise ScheduleError(
            f"{quoted(text)} has no offset; state a timezone, "
            f'or write "{written.isoformat().removesuffix(":00")}Z" for UTC'
        )
    return _checked_datetime(instant)


def as_instant(value: datetime | str, timezone: str | None) -> datetime:
    """An argument that may be an aware `datetime` or text, as a `datetime` in UTC."""
    return (
        parse_instant(value, timezone)
        if isinstance(value, str)
        else _checked_datetime(to_micros(value))
    )


def read_datetime(text: str) -> datetime:
    """ISO 8601 text as people type it. The result is naive if the text has no offset."""
    plain = " ".join(str(text).upper().split())
    plain = re.sub(r" ?(?:Z|UTC|GMT)$", "Z", plain)
    parts = re.fullmatch(
        r"(\d{4})[-/](\d\d?)[-/](\d\d?)(?:[T ](.{1,40}?) ?(Z|[+-][\d:]+)?)?", plain
    )
    try:
        if parts:
            year, month, day, time, offset = parts.groups("")
            if re.fullmatch(r"\d:[\d:]+|.*M\.?", time):
                time = format_time_of_day(parse_time_of_day(time))
            plain = f"{year}-{month:0>2}-{day:0>2}T{time or '00:00'}{offset}"
        # `fromisoformat` takes any character for the T, and "06.30" for 0.3 seconds past six.
        if not re.fullmatch(_ISO, plain):
            raise ValueError(plain)
        return datetime.fromisoformat(plain)
    except ValueError:
        raise ScheduleError(
            f"{quoted(text)} is not a real date and time; "
            'write it as "2027-03-01T09:00Z" or "2027-03-01 09:00+01:00"'
        ) from None


def wall_of(value: date) -> Wall:
    """The wall time of a `datetime`, or of a date's midnight."""
    if isinstance(value, datetime):
        return to_micros(value.replace(tzinfo=EPOCH.tzinfo))
    return day_of(value) * DAY


def format_wall(wall: Wall) -> str:
    """A wall time as "2027-03-01 09:00", with seconds if they are not zero."""
    shown = from_micros(min(max(wall, FIRST), LAST))
    return f"{shown.date()} {format_time_of_day(wall % DAY // SECOND)}"


def format_local(instant: datetime, timezone: str | None) -> str:
    """What the clocks of a zone show at `instant`, as `format_wall` writes it."""
    return format_wall(zone_table(timezone).wall_at(to_micros(instant)))


def _checked_datetime(instant: Micros) -> datetime:
    if not FIRST <= instant <= LAST:
        raise ScheduleError("an instant must lie between the years 1 and 9999 in UTC")
    return from_micros(instant)
