"""Finds the host's time zone."""

import os
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from rhythms.schedule import ScheduleError, zone_name

_QUARTER = 91 * 86_400


def host_zone() -> str | None:
    """The IANA name of the host's zone, or None if no configured name matches its UTC offsets."""
    names = [os.environ.get("TZ", "").lstrip(":")]
    with suppress(OSError):
        names.append(str(Path("/etc/localtime").readlink()))
    with suppress(OSError):
        names.append(Path("/etc/timezone").read_text(errors="replace"))
    for name in (*names, "UTC"):
        with suppress(ScheduleError):
            zone = zone_name(name.rpartition("zoneinfo/")[2])
            # A container with the host's file mounted over its own still calls that file UTC.
            if _agrees_with_clock(zone):
                return zone
    return None


def _agrees_with_clock(zone: str) -> bool:
    instants = (time.time() + quarter * _QUARTER for quarter in range(4))
    moments = (datetime.fromtimestamp(instant, ZoneInfo(zone)) for instant in instants)
    return all(moment.utcoffset() == moment.astimezone().utcoffset() for moment in moments)
