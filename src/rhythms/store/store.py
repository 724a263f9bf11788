"""One deployment's view of a database: its transactions, and the wake-ups that follow them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from rhythms.model.clock import Clock
from rhythms.model.errors import DatabaseError
from rhythms.store.borrowed import borrow
from rhythms.store.database import Database, Wake, open_database
from rhythms.store.deployments import RouteCache
from rhythms.store.dialect import SQLITE
from rhythms.store.link import Link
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
    def read(self) -> Iterator[Transaction]:
        """Access to the tables for reading. Each statement sees what was committed before it."""
        if self._migrated or self.database.exists():
            with self.database.reading() as link:
                if self._has_schema(link):
                    yield self._transaction(link)
                    return
        with self._blank.reading() as link:
            yield self._transaction(link)

    @contextmanager
    def write(self, connection: Any = None) -> Iterator[Transaction]:
        """A transaction of our own, or the one that the caller's `connection` is in."""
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
            tx = self._join(link)
            yield tx
            if tx.wakes:
                self.database.announce(link, to_self=True)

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
        if self._registered:
            return
        with self.database.writing() as link:
            self._register(link)
        self._migrated = self._registered = True

    def _join(self, link: Link) -> Transaction:
        if link.dialect is not SQLITE:
            self._prepare()
        else:
            lock_borrowed_file(link)
            if not self._registered:
                # The caller holds the file's one write lock, and may yet roll all of this back.
                self._register(link)
        return self._transaction(link, borrowed=True)

    def _register(self, link: Link) -> None:
        if stored_version(link) < LATEST:
            migrate(link)
        self._transaction(link).deployments.register()

    def _has_schema(self, link: Link) -> bool:
        if not self._migrated:
            version = stored_version(link)
            if 0 < version < LATEST:
                raise DatabaseError("the database is from an older release; run `rhythms apply`")
            self._migrated = version == LATEST
        return self._migrated

    @cached_property
    def _blank(self) -> Database:
        # A database that has not been created answers as an empty one would.
        blank = open_database(":memory:")
        with blank.writing() as link:
            migrate(link)
        return blank
