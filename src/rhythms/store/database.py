"""What the store needs of a database, and how a URL picks one."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from enum import IntFlag
from os import PathLike, fspath
from threading import Event
from typing import Any, Protocol

from rhythms.model.clock import Clock
from rhythms.model.errors import InvalidInput
from rhythms.model.secrets import redact
from rhythms.store.dialect import Dialect
from rhythms.store.link import Link


class Wake(IntFlag):
    """The loops that a commit gives something to do."""

    NONE = 0
    FIRING = 1
    DISPATCH = 2
    ALL = 3


class Database(Protocol):
    """Connections and transactions. None is opened before it is needed, or crosses a fork."""

    dialect: Dialect
    # The database's own clock, which replicas share.
    clock: Clock

    def describe(self) -> str:
        """Where it is, with no password."""

    def exists(self) -> bool:
        """Whether it can be read without creating it."""

    def reading(self) -> AbstractContextManager[Link]:
        """A connection on which each statement stands alone."""

    def writing(self) -> AbstractContextManager[Link]:
        """A transaction, which commits unless it raises."""

    def lending(self, link: Link) -> AbstractContextManager[Any]:
        """A transaction's connection, for user code. Losing it is an `Outage`."""

    def snapshot(self) -> AbstractContextManager[Link]:
        """The database as it is at this instant, for a long read that holds nothing up."""

    def set_clock(self, link: Link) -> None:
        """Bring `clock` up to date, if it is time to."""

    def announce(self, link: Link, *, to_self: bool) -> None:
        """Have other processes, and this one too if asked, wake when the transaction commits."""

    def listen(self, wake: Callable[[], None], stop: Event) -> None:
        """Call `wake` on changes that are made elsewhere, until `stop` is set."""

    def close(self) -> None:
        """Close the connections that are not in use."""


def open_database(url: str | PathLike[str]) -> Database:
    """The database that `url` names: `postgresql://…`, `sqlite:///PATH`, a path, or `:memory:`."""
    text = fspath(url)
    parsed = re.match(r"([a-zA-Z][\w.-]*)(?:\+\w+)?://(.*)", text, re.DOTALL)
    scheme, rest = (parsed[1].lower(), parsed[2]) if parsed else ("sqlite", f"/{text}")
    if scheme in ("postgres", "postgresql"):
        try:
            from rhythms.store.postgres import Postgres
        except ImportError:
            raise InvalidInput(
                'PostgreSQL needs an extra: pip install "rhythms-engine[postgres]"', "database"
            ) from None
        return Postgres(f"postgresql://{rest}")
    if scheme != "sqlite" or not text.strip() or rest[:1] not in ("", "/") or "password=" in text:
        raise InvalidInput(
            f'the database "{redact(text.partition("password=")[0])}" is not understood; write '
            "sqlite:///relative.db, sqlite:////absolute.db or postgresql://user@host/name",
            "database",
        )
    from rhythms.store.sqlite import Sqlite

    return Sqlite(rest[1:] or ":memory:")
