"""When a sleep or a snooze ends, and how that is counted again after a wrong clock."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from rhythms.model.delivery import Entry
from rhythms.model.errors import InvalidInput
from rhythms.model.limits import checked_duration
from rhythms.model.waits import LATEST_WAKE
from rhythms.schedule import Duration, Micros, Schedule, from_micros, schedule_from_json, to_micros


@dataclass(frozen=True, slots=True, kw_only=True)
class Timer:
    """The end of a wait, and how to work it out again if the clock was wrong when it began."""

    wake_at: datetime
    relative: bool = False
    """Whether the wait was given as a duration."""
    schedule: Schedule | None = None
    """The schedule whose next tick it is, if the wait was given as one."""

    @classmethod
    def starting(
        cls, when: Duration | datetime | Schedule, now: datetime, zone: Callable[[], str]
    ) -> "Timer":
        """The timer of a sleep that begins `now`. `zone` is for a schedule that states none."""
        if isinstance(when, datetime):
            return cls(wake_at=from_micros(to_micros(when)))
        if not isinstance(when, Schedule):
            wait = timedelta(microseconds=checked_duration(when, "sleep"))
            return cls(wake_at=after(now, wait), relative=True)
        schedule = when.in_zone(zone())
        if (wake_at := schedule.next_occurrence(now)) is None:
            raise InvalidInput("sleep: the schedule has no occurrence left", "when")
        return cls(wake_at=wake_at, schedule=schedule)

    def detail(self) -> dict[str, Any]:
        """What the journal keeps of it."""
        detail: dict[str, Any] = {"wake_at": self.wake_at.isoformat()}
        if self.relative:
            detail["relative"] = True
        if self.schedule is not None:
            detail["schedule"] = self.schedule.to_json()
        return detail


def after(now: datetime, wait: timedelta) -> datetime:
    """The end of a wait, or the end of the calendar if it would end later."""
    return from_micros(min(to_micros(now) + wait // timedelta(microseconds=1), LATEST_WAKE))


def restarted(entry: Entry, now: Micros) -> tuple[Entry, Micros] | None:
    """The event of a sleep or a snooze as if it began `now`, and when it then ends.

    A wait until a stated instant gives None, since the clock had no part in that instant.
    """
    detail = json.loads(entry.detail)
    # A step's event has `wake_at`, and that of a function's attempt has `due_at`.
    key = "wake_at" if "wake_at" in detail else "due_at"
    wake_at = None
    if "schedule" in detail:
        wake_at = schedule_from_json(detail["schedule"]).next_occurrence(from_micros(now))
    elif detail.get("relative"):
        length = to_micros(datetime.fromisoformat(detail[key])) - entry.at
        wake_at = from_micros(now + length)
    if wake_at is None:
        return None
    detail[key] = wake_at.isoformat()
    return entry._replace(at=now, detail=json.dumps(detail)), to_micros(wake_at)
