"""The four ways in which an agent says when, as a schedule."""

from datetime import datetime, timedelta
from typing import NamedTuple

from rhythms.model.errors import InvalidInput
from rhythms.schedule import At, Cron, Every, Schedule, parse_duration

FURTHEST = timedelta(days=36_525)


class When(NamedTuple):
    """One of `delay`, `at`, `cron` and `every`, and the zone in which to read and show it."""

    timezone: str
    delay: str | None = None
    at: str | None = None
    cron: str | None = None
    every: str | None = None

    def schedule(self, now: datetime) -> Schedule:
        """The schedule, if it has a tick after `now`."""
        schedule = self._read(now)
        first = schedule.next_occurrence(now)
        if first is None:
            fault = "is in the past" if isinstance(schedule, At) else "would never fire"
            raise InvalidInput(f"{schedule.describe()}, {fault}")
        if first - now > FURTHEST:
            raise _too_far()
        return schedule

    def _read(self, now: datetime) -> Schedule:
        given = [name for name in self._fields[1:] if getattr(self, name)]
        if len(given) != 1:
            raise InvalidInput(f"say when in exactly one way; given: {', '.join(given) or 'none'}")
        if self.cron:
            return Cron(self.cron, self.timezone)
        if self.at:
            return At(self.at, self.timezone)
        span = parse_duration(self.delay or self.every or "")
        if span > FURTHEST:
            raise _too_far()
        first = now + span
        return At(first, self.timezone) if self.delay else Every(span, first, self.timezone)


def _too_far() -> InvalidInput:
    return InvalidInput("that is too far ahead; the limit is 100 years")
