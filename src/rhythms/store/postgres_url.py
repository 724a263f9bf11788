"""Reads a PostgreSQL URL, unless libpq would take part of its password for something else."""

import re
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from rhythms.model.errors import InvalidInput

LARGEST_POOL = 1_000

# To libpq the credentials end at the first "@", and there are none if a "/" comes before that.
_PARTS = re.compile(r"postgresql://(?P<credentials>[^@/]*@|)(?P<address>[^?]*)")
_CREDENTIALS_IN_QUERY = re.compile(r"[?&](?:user|password)=")
_PORTS = re.compile(r"[0-9,\s]*")


def split_pool_size(url: str) -> tuple[str, int | None]:
    """The URL without its `pool_size`, which libpq does not know, and that size."""
    parts = _PARTS.match(url)
    address, query = (url[: parts.end()], url[parts.end() + 1 :]) if parts else (url, "")
    options = query.split("&")
    sizes = [each.partition("=")[2] for each in options if each.startswith("pool_size=")]
    if not sizes:
        return url, None
    if not re.fullmatch(r"[0-9]{1,4}", sizes[-1]) or not 2 <= int(sizes[-1]) <= LARGEST_POOL:
        raise InvalidInput(
            f"pool_size in the database URL must be a whole number from 2 to {LARGEST_POOL:,}",
            "database",
        )
    others = [each for each in options if not each.startswith("pool_size=")]
    return f"{address}?{'&'.join(others)}".removesuffix("?"), int(sizes[-1])


def connection_parameters(url: str) -> dict[str, Any]:
    """The parameters that a `postgresql://` URL states.

    A password with a bare "@" or "/" spills into the host, the port or the database's name, which
    are looked up, sent and shown. Such a URL is refused.
    """
    parts = _PARTS.match(url)
    if not parts or "@" in parts["address"] or _CREDENTIALS_IN_QUERY.search(parts["credentials"]):
        raise _unreadable()
    try:
        parameters = conninfo_to_dict(url)
    except (psycopg.Error, UnicodeError):
        # The driver's message quotes the part that it could not read, which may be a password.
        raise _unreadable() from None
    # With the host left out, as in "user:password/name", the password stands in the port's place.
    if not _PORTS.fullmatch(str(parameters.get("port", ""))):
        raise _unreadable()
    return parameters


def _unreadable() -> InvalidInput:
    return InvalidInput(
        "the database URL cannot be read; write postgresql://user@host:5432/name, and "
        "in a user name or password write %40 for @, %2F for / and %25 for %",
        "database",
    )
