"""Reads a PostgreSQL URL, unless libpq would take part of its password for something else."""

import re
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from rhythms.model.errors import InvalidInput

# To libpq the credentials end at the first "@", and there are none if a "/" comes before that.
_PARTS = re.compile(r"postgresql://(?P<credentials>[^@/]*@|)(?P<address>[^?]*)")
_CREDENTIALS_IN_QUERY = re.compile(r"[?&](?:user|password)=")
_PORTS = re.compile(r"[0-9,\s]*")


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
