"""`ScheduledJob`, for using schedules without the engine, and `RunRecord`, a line of history."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from rhythms.schedule.at import At
from rhythms.schedule.base import Schedule
from rhythms.schedule.instants import to_micros


@dataclass(frozen=True, slots=True)
class ScheduledJob:
    """A schedule and its job's last run. A job that has never run counts from `created_at`."""

    schedule: Schedule
    created_at: datetime
    last_run_at: datetime | None = None
    enabled: bool = True

    def __post_init__(self) -> None:
        # A naive instant is refused here, where it was written, and not at first use.
        to_micros(self.created_at)
        to_micros(self._origin)

    def next_occurrence(self) -> datetime | None:
        """When the job is next due, which may be in the past."""
        return self.schedule.next_occurrence(self._origin)

    def is_overdue(self, now: datetime) -> bool:
        """Whether the job is enabled and due. An `At` is due once it has passed, until it runs."""
        present = to_micros(now)
        if isinstance(self.schedule, At):
            due = None if self.last_run_at else self.schedule.instant
        else:
            due = self.next_occurrence()
        return self.enabled and due is not None and to_micros(due) <= present

    def missed_count(self, now: datetime) -> int:
        """The number of occurrences strictly between the job's origin and `now`."""
        return self.schedule.count_micros(to_micros(self._origin), to_micros(now) - 1)

    @property
    def _origin(self) -> datetime:
        return self.last_run_at or self.created_at


@dataclass(frozen=True, slots=True)
class RunRecord:
    """One line of a rhythm's history: a fire, or a run of misses."""

    intended_at: datetime
    """The tick."""

    actual_at: datetime
    """When it was fired, or found to be missed."""

    was_catchup: bool = False
    """Whether it was fired late, under the catch-up policy."""

    missed_count: int = 0
    """The number of due ticks that got no signal of their own."""

    signal_id: str | None = None
    """The signal, or None for a miss."""

    duration: timedelta | None = None
    """How long the longest of the signal's deliveries took. None while any is open."""

    success: bool | None = None
    """Whether every delivery succeeded. None if there are none, any is open, or it was dropped."""

    output_ref: str | None = None
    """What `rhythms logs` takes to show the deliveries."""

    cause: str = "tick"
    """One of "tick", "run_now", "backfill", "missed" and "shift"."""

    covers_from: datetime | None = None
    """The earliest tick that this record accounts for, where it accounts for several."""

    coalesced: bool = False
    """Whether the signal stands for the earlier ticks too."""

    note: str | None = None
    """An explanation for people, such as the cause of a shift."""

    outcome: str | None = None
    """What became of it.

    For a fire, the first of these that is true of any of its deliveries: "failed", "cancelled",
    "skipped", "superseded", "open" and "succeeded". It is "unheard" if there are none. A record
    with no signal is "missed" or "shift".
    """
