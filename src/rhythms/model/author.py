"""Who is making a change, for the record of edits."""

import getpass
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

from rhythms.model.limits import storable_text

_author: ContextVar[str | None] = ContextVar("rhythms_author", default=None)


@contextmanager
def acting_as(author: str) -> Iterator[None]:
    """Record `author` for the edits made inside, which this process makes for someone else."""
    token = _author.set(author)
    try:
        yield
    finally:
        _author.reset(token)


def current_author() -> str:
    """Whoever `acting_as` names, or else this process's user and host."""
    return _author.get() or _local_user()


@cache
def _local_user() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        # A container often runs under a user id that has no name.
        user = "unknown"
    return storable_text(f"{user}@{socket.gethostname()}")
