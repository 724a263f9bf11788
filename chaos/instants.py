"""Between the run's microseconds and the engine's `datetime`s."""

from datetime import UTC, datetime, timedelta

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)


def to_datetime(micros: int) -> datetime:
    return EPOCH + micros * MICROSECOND


def to_micros(instant: datetime) -> int:
    return (instant - EPOCH) // MICROSECOND
