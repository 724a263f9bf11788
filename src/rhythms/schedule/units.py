"""Time as integer microseconds, which avoids the traps of `fold` and of floats."""

from datetime import UTC, date, datetime, timedelta
from typing import TypeAlias

Micros: TypeAlias = int
"""An instant: microseconds since 1970-01-01 00:00 UTC."""

Wall: TypeAlias = int
"""A wall time: microseconds since a zone's clocks showed 1970-01-01 00:00."""

Day: TypeAlias = int
"""A date: days since 1970-01-01."""

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)

# No schedule has a tick that a `datetime` cannot hold.
FIRST: Micros = (datetime.min.replace(tzinfo=UTC) - EPOCH) // MICROSECOND
LAST: Micros = (datetime.max.replace(tzinfo=UTC) - EPOCH) // MICROSECOND

# What a search returns when it finds nothing. It is later than any real wall time.
NEVER: Wall = 2 * LAST

_EPOCH_ORDINAL = EPOCH.toordinal()


def day_of(value: date) -> Day:
    """A date as days since the epoch."""
    return value.toordinal() - _EPOCH_ORDINAL


def date_of(day: Day) -> date:
    """The inverse of `day_of`."""
    return date.fromordinal(day + _EPOCH_ORDINAL)


def weekday_of(day: Day) -> int:
    """The day of the week as cron counts it: Sunday is 0."""
    return (day + 4) % 7
