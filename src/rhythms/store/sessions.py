"""The SQLAlchemy sessions that a `transactional` receptor may write through."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rhythms.model.errors import InvalidInput, Outage
from rhythms.model.receptor import GiveUp, Interrupted, Receptor
from rhythms.store.dialect import SQLITE
from rhythms.store.external import wrap_external
from rhythms.store.leases import Lease
from rhythms.store.store import Store
from rhythms.store.transaction import Transaction

ENDED_TRANSACTION = "it ended the transaction that it was lent; leave that to the engine"


class SessionTransaction:
    """A session's transaction, begun for a receptor. Only the engine may commit it."""

    def __init__(self, store: Store, session: Any, lease: Lease) -> None:
        self._store = store
        self._session = session
        self._connection = session.connection()
        self._begun = self._connection.get_transaction()
        self._refuse_unusable(lease)
        sys.modules["sqlalchemy"].event.listen(session, "before_commit", self._refuse_commit)

    @contextmanager
    def committing(self) -> Iterator[Transaction]:
        """The engine's tables in this transaction, which commits when the block ends."""
        if self._connection.closed or self._connection.get_transaction() is not self._begun:
            raise GiveUp(ENDED_TRANSACTION)
        # The receptor's own writes may wait for locks, so they go before the engine takes any.
        self._session.flush()
        with self._store.write(self._session) as tx:
            yield tx
        sys.modules["sqlalchemy"].event.remove(self._session, "before_commit", self._refuse_commit)
        self._session.commit()
        self._store.wake(tx.wakes)

    def _refuse_commit(self, session: Any) -> None:
        # Releasing a savepoint raises this event too.
        if not session.in_nested_transaction():
            raise GiveUp(ENDED_TRANSACTION)

    def _refuse_unusable(self, lease: Lease) -> None:
        """Make sure that the session is in a transaction, in the engine's own database."""
        store, connection = self._store, self._connection
        elsewhere = GiveUp(
            f"its sessionmaker is bound to {connection.engine.url!r}, which lacks the engine's "
            f"tables in {store.database.describe()}; the two must share a database"
        )
        try:
            db = wrap_external(self._session, store.database.dialect)
            # asyncpg has no such mode, so only SQLAlchemy's adapter knows of it.
            if db is None or getattr(connection.connection, "autocommit", None) is True:
                raise GiveUp("its sessionmaker commits each statement; turn AUTOCOMMIT off")
            if db.dialect is not SQLITE and not db.value("SELECT to_regclass('rhythms_schema')"):
                raise elsewhere
            # On SQLite this takes the write lock, which a reader could not wait for later.
            with store.write(self._session) as tx:
                revoked = tx.leases.revoked([lease])
        except InvalidInput:
            raise elsewhere from None
        if revoked:
            with store.read() as tx:
                raise Interrupted if tx.leases.revoked([lease]) else elsewhere


@contextmanager
def outages_of_sessions() -> Iterator[None]:
    """A lost connection, a full pool or a locked file is no fault of the receptor's."""
    errors = sys.modules["sqlalchemy"].exc
    try:
        yield
    except errors.TimeoutError as error:
        raise Outage(f"its sessionmaker had no connection to spare: {error}") from error
    except errors.DBAPIError as error:
        if error.connection_invalidated or "database is locked" in str(error.orig):
            raise Outage(f"its session: {error.orig}") from error
        raise


def makes_async_sessions(factory: object) -> bool:
    """Whether `factory` is an `async_sessionmaker`, or a `sessionmaker` of `AsyncSession`s."""
    module = sys.modules.get("sqlalchemy.ext.asyncio")
    return module is not None and issubclass(getattr(factory, "class_", type), module.AsyncSession)


def check_transactional(receptor: Receptor, *, is_async: bool) -> None:
    """Refuse a `transactional` that the receptor's function could not use."""
    name, factory = receptor.name, receptor.transactional
    if not factory:
        return
    if factory is not True and not hasattr(factory, "class_"):
        raise InvalidInput(
            "transactional must be True, or a SQLAlchemy sessionmaker or async_sessionmaker, "
            f"and this is of type {type(factory).__name__}",
            "transactional",
        )
    if is_async and not makes_async_sessions(factory):
        raise InvalidInput(
            f'"{name}" is lent a blocking connection, so it cannot be async def; '
            "give transactional= an async_sessionmaker",
            "transactional",
        )
    if not is_async and makes_async_sessions(factory):
        raise InvalidInput(
            f'"{name}" is lent an async session, so it must be async def', "transactional"
        )
