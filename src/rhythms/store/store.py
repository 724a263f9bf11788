"""One deployment's view of a database: its transactions, and the wake-ups that follow them."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from rhythms.model.clock import Clock
from rhythms.model.errors import DatabaseError, InvalidInput
from rhythms.store.connection import Link
from rhythms.store.database import Database, Wake, open_database
from rhythms.store.deployments import RouteCache
from rhythms.store.dialect import SQLITE
from rhythms.store.external import borrow, through_driver
from rhythms.store.migrations import LATEST, lock_borrowed_file, migrate, stored_version
from rhythms.store.transaction import Transaction


class Store:
    """Reads never write, not even to create the database. The first write migrates it."""

    def __init__(self, database: Database, deployment: str, clock: Clock | None = None) -> None:
        self.database = database
        self.deployment = deployment
        self.clock = clock or database.clock
        self.listeners: list[Callable[[Wake], None]] = []
        self._routes = RouteCache()
        self._migrated = False
        self._registered = False

    @contextmanager
    def read(self, connection: Any = None, *, any_format: bool = False) -> Iterator[Transaction]:
        """Access to the tables for reading, on our own connection or the caller's DB-API one.

        An older database is refused, unless the caller reads only what `any_format` has.
        """
        if connection is not None:
            link = through_driver(connection)
            # What the caller's transaction shows may yet be rolled back, so it is not remembered.
            if self._migrated or _readable_format(link, any_format):
                yield self._transaction(link, borrowed=True)
                return
        elif self._migrated or self.database.exists():
            with self.database.reading() as link:
                found = LATEST if self._migrated else _readable_format(link, any_format)
                self._migrated = found >= LATEST
                if found:
                    yield self._transaction(link)
                    return
        with self._blank.reading() as link:
            yield self._transaction(link)

    @contextmanager
    def write(self, connection: Any = None, *, alone: bool = False) -> Iterator[Transaction]:
        """A transaction of our own, or the one that the caller's `connection` is in.

        If that connection is to be used `alone`, even the first migration happens on it.
        """
        link = None if connection is None else borrow(connection, self.database.dialect)
        if link is None:
            self._prepare()
            with self.database.writing() as link:
                tx = self._transaction(link)
                yield tx
                if tx.wakes:
                    self.database.announce(link, to_self=False)
            self.wake(tx.wakes)
        else:
            tx = self._join(link, alone)
            yield tx
            if tx.wakes:
                self.database.announce(link, to_self=True)

    def needs_upgrade(self) -> bool:
        """Whether the database has tables of an older format."""
        with self.read(any_format=True) as tx:
            return stored_version(tx.link) < LATEST

    def migrate(self) -> None:
        """Create or upgrade the tables, and store nothing in them."""
        with self.database.writing() as link:
            self._migrate(link)

    def write_for_receptor(self) -> AbstractContextManager[Transaction]:
        """The transaction that a transactional receptor runs in."""
        return self.write()

    def after_commit(self, tx: Transaction, action: Callable[[], None]) -> None:
        """Call `action` if `tx` is known to commit, which the caller's never is."""
        if not tx.borrowed:
            action()

    def wake(self, loops: Wake) -> None:
        """Tell this process's `loops` that they have something to do."""
        if loops:
            for listener in tuple(self.listeners):
                listener(loops)

    def close(self) -> None:
        """Close the connections. A database in memory is gone after that."""
        self.database.close()
        self._migrated = self._registered = False

    def _transaction(self, link: Link, *, borrowed: bool = False) -> Transaction:
        if link.dialect is self.database.dialect and self.clock is self.database.clock:
            self.database.set_clock(link)
        return Transaction(link, self.deployment, self.clock.micros(), self._routes, borrowed)

    def _prepare(self) -> None:
        if not self._registered:
            with self.database.writing() as link:
                self._register(link)
            self._note_registered()

    def _join(self, link: Link, alone: bool) -> Transaction:
        if link.dialect is SQLITE:
            # The caller then holds the file's one write lock, so no other connection can prepare.
            lock_borrowed_file(link, lambda: None if alone else self._refuse_another_file(link))
        elif not alone:
            self._prepare()
        if self._registered:
            return self._transaction(link, borrowed=True)
        self._register(link)
        tx = self._transaction(link, borrowed=True)
        self.after_commit(tx, self._note_registered)
        return tx

    def _refuse_another_file(self, link: Link) -> None:
        """What is written there would be accepted, and never fire."""
        ours = self.database.describe()
        theirs = link.value("SELECT file FROM pragma_database_list WHERE name = 'main'")
        if theirs:
            same = theirs == ours or Path(theirs).resolve() == Path(ours).resolve()
        else:
            with self.database.reading() as own:
                same = own.connection is link.connection
        if not same:
            raise InvalidInput(
                f"the connection is to {theirs or ':memory:'}, but the engine is on {ours}; "
                "a write can join a transaction only in the engine's own database",
                "connection",
            )

    def _note_registered(self) -> None:
        self._migrated = self._registered = True

    def _migrate(self, link: Link) -> None:
        # Whether a worker is alive goes by the database's time, not by this host's.
        if self.clock is self.database.clock:
            self.database.set_clock(link)
        migrate(link, self.clock)

    def _register(self, link: Link) -> None:
        self._migrate(link)
        self._transaction(link).deployments.register()

    @cached_property
    def _blank(self) -> Database:
        # A database that has not been created answers as an empty one would.
        blank = open_database(":memory:")
        with blank.writing() as link:
            migrate(link, self.clock)
        return blank


def _readable_format(link: Link, any_format: bool) -> int:
    """The database's format, which is 0 if it has no tables yet."""
    version = stored_version(link)
    if 0 < version < LATEST and not any_format:
        raise DatabaseError(
            f"the database is of format {version}, from an older release of Rhythms, and reading "
            'does not upgrade it; run "rhythms migrate"'
        )
    return version
