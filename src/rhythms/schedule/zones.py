"""The names of time zones, and which zone data is in use."""

import zoneinfo
from functools import cache, lru_cache
from importlib import import_module

from rhythms.schedule.errors import UnknownZone, closest, quoted

# Files in the zone data that alias the host's zone, or that are no zone at all.
_NOT_ZONES = {"localtime", "posixrules", "Factory"}


def zone_name(text: str) -> str:
    """The IANA name of a zone, given by that or by its Windows name, in any letter case."""
    key = str(text).strip().lower().replace(" ", "_")
    if key == "utc":
        return "UTC"
    names = _names()
    if key in names:
        return names[key]
    if (name := _windows_names().get(key)) and name.lower() in names:
        return name
    raise UnknownZone(f"{quoted(text)} is unknown; {_remedy(key[:100])}", "timezone")


@lru_cache(maxsize=256)
def _remedy(key: str) -> str:
    names = _names()
    cities = {name.rpartition("/")[2]: name for name in names}
    guess = closest(key, [*names, *cities])
    # "UTC+2" is near "Etc/GMT+2" in spelling, and "CEST" is near "EST", but not in time.
    is_code = any(sign in key for sign in "+0123456789") or (len(key) <= 4 and key != guess)
    if guess and not is_code:
        return f'did you mean "{names.get(guess) or names[cities[guess]]}"?'
    return 'write an IANA name, such as "Europe/Berlin" or "UTC"'


def stated_zone(timezone: str | None) -> str | None:
    """`zone_name`, for an argument that may be left out."""
    return None if timezone is None else zone_name(timezone)


@cache
def zone_data_version() -> str:
    """Text that changes whenever the zone data in use does.

    `zoneinfo` prefers the host's files to the `tzdata` package, and hosts do not agree on where
    they state a version, so this includes a checksum of the host's files.
    """
    from pathlib import Path
    from zlib import crc32

    checksum = 0
    for folder in zoneinfo.TZPATH:
        if Path(folder).is_dir():
            for name in _names().values():
                if (file := Path(folder, name)).is_file():
                    checksum = crc32(file.read_bytes(), checksum)
    return f"{import_module('tzdata').IANA_VERSION}+{checksum:08x}"


@cache
def _windows_names() -> dict[str, str]:
    from tzlocal.windows_tz import win_tz  # Generated from CLDR's table.

    return {windows.lower().replace(" ", "_"): name for windows, name in win_tz.items()}


@cache
def _names() -> dict[str, str]:
    found = sorted(zoneinfo.available_timezones())
    return {name.lower(): name for name in found if name.rpartition("/")[2] not in _NOT_ZONES}
