"""A schedule from the plain keys of a template, a command or a request."""

from collections.abc import Mapping
from typing import Any

from rhythms.schedule import At, Cron, Every, Period, Schedule, ScheduleError, parse_instant
from rhythms.schedule.errors import blaming

_KINDS = "cron", "period", "every", "at", "rrule", "schedules"
SCHEDULE_KEYS = (
    *_KINDS,
    *("seconds", "phase", "anchor", "except", "starts", "ends", "timezone", "entrainment"),
)


def schedule_from_keys(keys: Mapping[str, Any], default_timezone: str | None = None) -> Schedule:
    """Build the schedule that `keys` state."""
    given = {key: keys[key] for key in SCHEDULE_KEYS if keys.get(key) is not None}
    zone = given.get("timezone")
    if "cron" in given:
        return Cron(given["cron"], zone, seconds=given.get("seconds", False))
    if "period" in given:
        return Period(given["period"], given.get("phase"), zone)
    if "every" in given:
        anchor = given.get("anchor")
        return Every(given["every"], anchor and str(anchor), zone)
    if "at" in given:
        with blaming("at"):
            return At(parse_instant(str(given["at"]), zone or default_timezone), zone)
    raise ScheduleError(f"there is no schedule; give one of {', '.join(_KINDS)}")
