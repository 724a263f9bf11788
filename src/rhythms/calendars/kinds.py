"""Every kind of schedule, back from its JSON."""

from collections.abc import Mapping
from typing import Any

from rhythms.schedule import Schedule, kinds

KINDS: tuple[type[Schedule], ...] = (*kinds.KINDS,)


def schedule_from_json(data: Mapping[str, Any]) -> Schedule:
    """The schedule that `to_json` wrote, whether its kind is a core one or a calendar.

    `UnknownScheduleKind`, `UnknownZone` and `MissingExtra` mean that another process may be able
    to evaluate it. Any other `ScheduleError` means that the data is corrupt.
    """
    return kinds.schedule_from_json(data, KINDS)
