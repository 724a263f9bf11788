"""The store of a Django project: which of its work goes through Django's connection."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from django import db
from django.db import connections, transaction

from rhythms.integrations.django.connections import Loan, tidy_connections
from rhythms.integrations.django.options import database_url
from rhythms.model.errors import DatabaseError, Outage
from rhythms.store.database import open_database
from rhythms.store.store import Store
from rhythms.store.transaction import Transaction


class ProjectStore(Store):
    """Works through the calling thread's Django connection, and so inside its `atomic` block.

    The engine's loops need connections that are tuned, can listen and outlive any request. So
    while `is_firing`, work that is in no `atomic` block goes through the store's own.
    """

    def __init__(self, alias: str, deployment: str, is_firing: Callable[[], bool]) -> None:
        self.alias = alias
        self._is_firing = is_firing
        self._name = connections[alias].settings_dict["NAME"]
        super().__init__(open_database(database_url(connections[alias])), deployment)

    def follow_settings(self) -> None:
        """Move to the database that the alias now names. A test runner changes that."""
        connection = connections[self.alias]
        if self._name != connection.settings_dict["NAME"]:
            self.close()
            old, self.database = self.database, open_database(database_url(connection))
            self._name = connection.settings_dict["NAME"]
            if self.clock is old.clock:
                self.clock = self.database.clock

    @contextmanager
    def read(self, connection: Any = None, *, any_format: bool = False) -> Iterator[Transaction]:
        if self._goes_through_django(connection):
            with (
                Loan.taken(),
                self._translated(),
                self._driver() as driver,
                super().read(driver, any_format=any_format) as tx,
            ):
                yield tx
        else:
            with super().read(connection, any_format=any_format) as tx:
                yield tx

    @contextmanager
    def write(
        self, connection: Any = None, *, alone: bool = False, shared: bool = False
    ) -> Iterator[Transaction]:
        if self._goes_through_django(connection):
            with Loan.taken(), self._translated(), self._atomic() as tx:
                yield tx
        else:
            with super().write(connection, alone=alone, shared=shared) as tx:
                yield tx

    def receptor_slot(self) -> AbstractContextManager[None]:
        """The receptor uses Django's connection, and none of the pool's."""
        return nullcontext()

    @contextmanager
    def write_for_receptor(self) -> Iterator[Transaction]:
        """It is Django's transaction, so that what the receptor does to models is part of it."""
        with tidy_connections():
            tx = None
            try:
                with self._atomic() as tx:
                    yield tx
            except db.Error as error:
                # Django drops a connection that it cannot roll back, which means an outage.
                if tx is not None and tx.db.connection is connections[self.alias].connection:
                    raise
                raise self._translate(error) from error

    def can_share_commits(self) -> bool:
        return not self._goes_through_django(None) and super().can_share_commits()

    def after_commit(self, tx: Transaction, action: Callable[[], None]) -> None:
        if tx.db.connection is connections[self.alias].connection:
            transaction.on_commit(action, self.alias)
        else:
            super().after_commit(tx, action)

    def _goes_through_django(self, given: Any) -> bool:
        self.follow_settings()
        if given is not None:
            return getattr(given, "alias", None) == self.alias
        in_atomic: bool = connections[self.alias].in_atomic_block
        return in_atomic or Loan.current() is not None or not self._is_firing()

    @contextmanager
    def _atomic(self) -> Iterator[Transaction]:
        with (
            transaction.atomic(self.alias),
            self._driver() as driver,
            super().write(driver, alone=True) as tx,
        ):
            yield tx
        self.wake(tx.wakes)

    @contextmanager
    def _driver(self) -> Iterator[Any]:
        connection = connections[self.alias]
        connection.validate_no_broken_transaction()
        # Asking for a cursor connects, and runs the health check if the project has one.
        connection.cursor().close()
        with connection.wrap_database_errors:
            yield connection.connection

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except db.Error as error:
            raise self._translate(error) from error

    def _translate(self, error: Exception) -> DatabaseError:
        kind = Outage if isinstance(error, db.OperationalError) else DatabaseError
        return kind(f"{self.database.describe()}: {error}")
