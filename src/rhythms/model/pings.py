"""What is known of a job that runs elsewhere and reports in, and when it is next expected."""

from dataclasses import dataclass, fields, replace
from enum import StrEnum
from typing import Any, Self

from rhythms.model.clock import MINUTE
from rhythms.schedule import Every, Micros, Schedule

# A report counts for the coming tick if it is this close to it, and within a tenth of the gap.
EARLY = 5 * MINUTE
HISTORY_LENGTH = 500
# The topic under which the key-value table has each ping by name.
PINGS = "pings"


class Report(StrEnum):
    """What a job says of itself."""

    START = "start"
    SUCCESS = "success"
    FAIL = "fail"


class Outcome(StrEnum):
    """An entry in a ping's history."""

    SUCCEEDED = "succeeded"
    FAILED = "failed"
    MISSED = "missed"


@dataclass(frozen=True, slots=True)
class PingRecord:
    """A ping as it is stored. `schedule` is JSON, and `expected` is None once it has no ticks."""

    schedule: dict[str, Any]
    grace: int
    expected: Micros | None
    # When the job last said that it had ended, well or not.
    last: Micros | None = None
    # Set from a report of its start until one of its end.
    started: Micros | None = None
    failures: int = 0
    # When the present run of failures and lapses began.
    troubled_since: Micros | None = None
    history: tuple[tuple[Micros, str], ...] = ()

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return replace(cls(**stored), history=tuple(map(tuple, stored["history"])))

    def to_json(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @property
    def waiting_since(self) -> Micros | None:
        """The instant from which the grace counts: the tick, or a start that came before it."""
        return min((at for at in (self.expected, self.started) if at is not None), default=None)

    @property
    def due(self) -> Micros | None:
        """When silence becomes a lapse."""
        return None if self.waiting_since is None else self.waiting_since + self.grace


def started(record: PingRecord, now: Micros) -> PingRecord:
    """After a report of a start. It never postpones a lapse, or a crash loop would go unseen."""
    return record if record.started is not None else replace(record, started=now)


def ended(
    record: PingRecord, schedule: Schedule, now: Micros, *, failed: bool, lapsed: bool
) -> PingRecord:
    """After a report of success or failure. `lapsed` says that it had been called overdue."""
    history, since = record.history, record.troubled_since
    if lapsed and record.waiting_since is not None:
        history += ((record.waiting_since, Outcome.MISSED),)
        since = since or record.waiting_since
    history += ((now, Outcome.FAILED if failed else Outcome.SUCCEEDED),)
    return replace(
        record,
        expected=_next_expected(record, schedule, now),
        last=now,
        started=None,
        failures=record.failures + 1 if failed else 0,
        troubled_since=(since or now) if failed else None,
        history=history[-HISTORY_LENGTH:],
    )


def _next_expected(record: PingRecord, schedule: Schedule, now: Micros) -> Micros | None:
    coming = schedule.next_micros(now)
    is_awaited = record.expected is not None and 0 <= now - record.expected <= record.grace
    if coming is None or is_awaited or (isinstance(schedule, Every) and schedule.anchor is None):
        return coming
    # The job's clock may be a little ahead of ours.
    previous = schedule.previous_micros(coming)
    early = EARLY if previous is None else min(EARLY, (coming - previous) // 10)
    return schedule.next_micros(coming) if coming - now <= early else coming


def deadline_key(name: str) -> str:
    """The key of the deadline that a ping's calls move."""
    return f"{name}:ping"
