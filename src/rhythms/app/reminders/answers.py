"""What the tools answer. Every instant comes in full, both on local clocks and in UTC."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal
from zoneinfo import ZoneInfo


@dataclass(frozen=True)
class Time:
    """One instant."""

    local: str
    weekday: str
    timezone: str
    utc: str

    @classmethod
    def of(cls, instant: datetime, timezone: str) -> "Time":
        local = instant.astimezone(ZoneInfo(timezone))
        return cls(
            local.isoformat(timespec="seconds"),
            f"{local:%A}",
            timezone,
            instant.isoformat(timespec="seconds").replace("+00:00", "Z"),
        )

    def __str__(self) -> str:
        return f"{self.weekday} {self.local} in {self.timezone} ({self.utc})"


@dataclass(frozen=True)
class Reminder:
    """A reminder as it stands. One that is `completed` will not fire again."""

    key: str
    message: str
    state: str
    schedule: str
    next_fire: Time | None
    signal: str


@dataclass(frozen=True)
class Fired:
    """A reminder's latest fire. `earlier` counts its other ticks since it was acknowledged."""

    id: str
    key: str
    message: str
    data: dict[str, Any]
    due: Time
    fired: Time
    earlier: int


@dataclass(frozen=True)
class PastFire:
    """One fire of a reminder. `missed` ticks passed before it while no engine was running.

    `outcome` is what became of the work that it started, or null if it only went to the inbox.
    """

    due: Time
    fired: Time
    missed: int
    acknowledged: bool
    outcome: str | None


@dataclass(frozen=True)
class Present:
    """The present, and a warning if no engine is running to fire reminders."""

    now: Time
    engine_running: bool
    warning: str | None


@dataclass(frozen=True)
class Preview(Present):
    """A schedule in words, and its next fires."""

    schedule: str
    fires: list[Time]


@dataclass(frozen=True)
class Outcome(Present):
    """What became of a reminder."""

    result: Literal["created", "already exists", "snoozed", "cancelled"]
    reminder: Reminder


@dataclass(frozen=True)
class Listing(Present):
    """The agent's reminders, soonest first."""

    reminders: list[Reminder]


@dataclass(frozen=True)
class History(Present):
    """A reminder's fires, newest first."""

    fires: list[PastFire]


@dataclass(frozen=True)
class Inbox(Present):
    """The reminders that have fired and are not yet acknowledged, oldest first."""

    unread: list[Fired]
