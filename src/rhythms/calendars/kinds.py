"""Reads every kind of schedule from JSON."""

from collections.abc import Mapping
from typing import Any

from rhythms.calendars.any_of import AnyOf
from rhythms.calendars.between import Between
from rhythms.calendars.business_day import BusinessDay
from rhythms.calendars.except_ import Except
from rhythms.calendars.on_calendar import OnCalendar
from rhythms.calendars.rrule import Rrule
from rhythms.calendars.sun import Sun
from rhythms.schedule import Schedule, kinds

KINDS: tuple[type[Schedule], ...] = (
    *kinds.KINDS,
    AnyOf,
    Between,
    BusinessDay,
    Except,
    OnCalendar,
    Rrule,
    Sun,
)


def schedule_from_json(data: Mapping[str, Any]) -> Schedule:
    """The schedule that `to_json` wrote, whether its kind is a core one or a calendar.

    `UnknownScheduleKind`, `UnknownZone` and `MissingExtra` mean that another process may be able
    to evaluate it. Any other `ScheduleError` means that the data is corrupt.
    """
    return kinds.schedule_from_json(data, KINDS)
