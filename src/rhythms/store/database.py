"""What the store needs of a database, and how a URL picks one."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from os import PathLike, fspath
from threading import Event
from typing import Any, Protocol

from rhythms.model.clock import Clock
from rhythms.model.errors import InvalidInput
from rhythms.store.connection import SqlConnection
from rhythms.store.dialect import Dialect
from rhythms.store.wake import Wake

_URL = re.compile(r"(?P<scheme>[a-z][\w.-]*)(?:\+\w+)?://(?P<rest>.*)", re.DOTALL | re.IGNORECASE)
# Taken for a path, a mistyped URL or libpq's "host=… dbname=…" would start a new, empty database.
_NOT_A_PATH = re.compile(
    r"://|(?:^|/)(?:postgres|postgresql|sqlite|file)(?:\+\w+)?:"
    r"|password=|\b(?:host|dbname|service)=[^/]*\Z|:(?![/\\]).*@",
    re.IGNORECASE,
)
# A question mark in a folder's name does not start a query string.
_QUERY = re.compile(r"\?(?:\w+=|[^/]*\Z)")


class Database(Protocol):
    """Connections and transactions. None is opened before it is needed, or crosses a fork."""

    dialect: Dialect
    # The database's own clock, which replicas share.
    clock: Clock

    def describe(self) -> str:
        """Where it is, with no password."""

    def exists(self) -> bool:
        """Whether it can be read without creating it."""

    def reserved(self) -> AbstractContextManager[None]:
        """Within it, this thread never waits for the pool. It is for the engine's few own uses."""

    def receptor_slot(self) -> AbstractContextManager[None]:
        """Wait until the pool can spare a connection for a transactional receptor, and hold it."""

    def reading(self) -> AbstractContextManager[SqlConnection]:
        """A connection in autocommit mode."""

    def writing(self, *, shared: bool = False) -> AbstractContextManager[SqlConnection]:
        """A transaction, which commits unless it raises.

        One that is `shared` among many writes raises `Outage` instead of waiting for a lock.
        """

    def is_held_by_this_thread(self) -> bool:
        """Whether no other thread could write until this one has ended its transaction."""

    def lending(self, db: SqlConnection) -> AbstractContextManager[Any]:
        """A transaction's connection, for user code. Losing it is an `Outage`."""

    def snapshot(self) -> AbstractContextManager[SqlConnection]:
        """The database as it is at this instant, for a long read that holds nothing up."""

    def set_clock(self, db: SqlConnection) -> None:
        """Bring `clock` up to date, if it is time to."""

    def sender(self) -> str:
        """What this process signs an announcement with, if it need not hear it itself."""

    def announce(self, db: SqlConnection, wakes: Wake, sender: str) -> None:
        """Have every process but the `sender` wake when the transaction commits."""

    def expect_change(self) -> None:
        """Another process is likely to commit soon, and somebody is waiting for that."""

    def listen(self, wake: Callable[[Wake], None], stop: Event) -> None:
        """Call `wake` on changes that are made elsewhere, until `stop` is set."""

    def close(self) -> None:
        """Close the connections that are not in use."""


def open_database(url: str | PathLike[str]) -> Database:
    """The database that `url` names: `postgresql://…`, `sqlite:///PATH`, a path, or `:memory:`."""
    text = fspath(url)
    parts = _URL.fullmatch(text)
    scheme = parts["scheme"].lower() if parts else None
    if parts and scheme in ("postgres", "postgresql"):
        return _open_postgres(f"postgresql://{parts['rest']}")
    if parts and scheme == "sqlite" and not parts["rest"]:
        return _open_sqlite(":memory:")
    if parts and scheme == "sqlite" and re.match(r"/\s*\S", parts["rest"]):
        return _open_sqlite(parts["rest"][1:])
    if text.strip() and not _NOT_A_PATH.search(text):
        return _open_sqlite(text)
    # Where the form is unknown, so is the place of the password. Only the scheme is safe to show.
    shown = f' "{scheme}://…"' if scheme else ""
    raise InvalidInput(
        f"the database{shown} is not understood; write "
        "sqlite:///relative.db, sqlite:////absolute.db or postgresql://user@host/name",
        "database",
    )


def _open_postgres(url: str) -> Database:
    try:
        from rhythms.store.postgres import Postgres
    except ImportError:
        raise InvalidInput(
            'PostgreSQL needs an extra: pip install "rhythms-engine[postgres]"', "database"
        ) from None
    return Postgres(url)


def _open_sqlite(path: str) -> Database:
    from rhythms.store.sqlite import Sqlite

    if _QUERY.search(path):
        raise InvalidInput(
            'a SQLite database takes no options; write its path without the "?" and what follows, '
            "and if a file has that whole name, rename it",
            "database",
        )
    return Sqlite(path)
