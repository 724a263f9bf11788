"""Reads the core kinds of schedule from JSON."""

from collections.abc import Mapping, Sequence
from typing import Any

from rhythms.schedule.at import At
from rhythms.schedule.base import Schedule
from rhythms.schedule.cron import Cron
from rhythms.schedule.errors import ScheduleError, UnknownScheduleKind, quoted
from rhythms.schedule.every import Every
from rhythms.schedule.period import Period

KINDS: tuple[type[Schedule], ...] = (At, Cron, Every, Period)


def schedule_from_json(
    data: Mapping[str, Any], kinds: Sequence[type[Schedule]] = KINDS
) -> Schedule:
    """The schedule that `to_json` wrote.

    `UnknownScheduleKind` and `UnknownZone` mean that another process may be able to evaluate it.
    Any other `ScheduleError` means that the data is corrupt.
    """
    if not isinstance(data, Mapping) or not isinstance(data.get("kind"), str):
        raise ScheduleError(f'{quoted(data)} is not a stored schedule: it has no "kind"')
    build: Any = next((each for each in kinds if each.kind == data["kind"]), None)
    if build is None:
        raise UnknownScheduleKind(
            f"the kind of schedule {quoted(data['kind'])} is unknown here; "
            "it may come from a newer version"
        )

    def argument(value: object) -> object:
        if isinstance(value, list):
            return [argument(each) for each in value]
        return schedule_from_json(value, kinds) if isinstance(value, Mapping) else value

    try:
        schedule: Schedule = build(**{key: argument(data[key]) for key in data if key != "kind"})
    except (TypeError, RecursionError) as error:
        raise ScheduleError(f"the stored {data['kind']} schedule is corrupt: {error}") from None
    return schedule
