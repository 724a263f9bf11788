"""APScheduler 3's triggers as schedules, for a program that declares its own rhythms."""

from typing import Any

from rhythms.calendars import schedule_from_keys
from rhythms.deployment.importers.apscheduler_triggers import trigger_keys
from rhythms.schedule import Schedule

__all__ = ["schedule_from_trigger"]


def schedule_from_trigger(trigger: Any) -> Schedule:
    """The schedule with the fire times of `trigger`. Give its jitter to the rhythm."""
    return schedule_from_keys(trigger_keys(trigger))
