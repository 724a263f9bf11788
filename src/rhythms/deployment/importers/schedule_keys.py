"""Pieces of a schedule's keys, from the values that other schedulers hold."""

from collections.abc import Collection
from datetime import datetime, timedelta, tzinfo
from itertools import groupby
from typing import Any
from zoneinfo import ZoneInfo

from rhythms.deployment.host import host_zone
from rhythms.model.errors import InvalidInput
from rhythms.schedule import format_duration, zone_name

WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")


def cron_field(values: Collection[int], size: int) -> str:
    """The field that selects `values`, of the `size` that there are."""
    if not values:
        raise InvalidInput("a field of its crontab selects nothing, so it would never fire")
    if len(values) == size:
        return "*"
    return ",".join(f"{low}-{high}" if high > low else str(low) for low, high in runs(values))


def runs(values: Collection[int]) -> list[tuple[int, int]]:
    """The first and last of each run of consecutive numbers."""
    groups = groupby(enumerate(sorted(values)), lambda pair: pair[1] - pair[0])
    return [(run[0][1], run[-1][1]) for run in (list(group) for _, group in groups)]


def on_both(time: str, dates: str, months: str, weekdays: Collection[int]) -> dict[str, Any]:
    """At `time` on the `dates` that fall on one of `weekdays`, where cron would take either."""
    days = cron_field(weekdays, 7)
    if "*" in (dates, days):
        return {"cron": f"{time} {dates} {months} {days}"}
    others = [name for day, name in enumerate(WEEKDAYS) if day not in weekdays]
    return {"cron": f"{time} {dates} {months} *", "except": {"weekdays": others}}


def duration(length: timedelta | float) -> str:
    """A timedelta, or a number of seconds, as a file writes it."""
    return format_duration(length if isinstance(length, timedelta) else timedelta(seconds=length))


def instant(moment: datetime, zone: str) -> str:
    """`moment` on the clocks of `zone`, with their offset."""
    return moment.astimezone(ZoneInfo(zone)).isoformat()


def name_of_zone(zone: tzinfo | None) -> str:
    """The IANA name of a zone of `zoneinfo` or pytz, or of a fixed offset of whole hours."""
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    if isinstance(name, str) and name != "local":
        return name
    if zone is not None and (offset := zone.utcoffset(None)) is not None:
        hours, rest = divmod(offset, timedelta(hours=1))
        if not rest:
            # These names count westward.
            return f"Etc/GMT{-hours:+}" if hours else "UTC"
    raise InvalidInput('its zone has no name; give it one, such as ZoneInfo("Europe/Berlin")')


def local_zone(stated: str | None) -> str:
    """The zone that stands in for the host's, else the host's own."""
    if zone := zone_name(stated) if stated else host_zone():
        return zone
    raise InvalidInput("the host's zone has no name that fits its clock; give --tz")
