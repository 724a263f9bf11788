"""A database that is reached through one connection which a test has lent."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from threading import Event, RLock
from typing import Any

from rhythms.model.clock import Clock, SystemClock
from rhythms.store.connection import SqlConnection
from rhythms.store.external import through_driver
from rhythms.store.wake import Wake


class LentDatabase:
    """For what no second connection could see: a database in memory, or an open transaction.

    Each of the engine's transactions is a savepoint. It never closes the connection.
    """

    def __init__(self, connection: Any, description: str) -> None:
        self.dialect = through_driver(connection).dialect
        self.clock: Clock = SystemClock()
        self._connection = connection
        self._description = description
        self._lock = RLock()

    def describe(self) -> str:
        return self._description

    def exists(self) -> bool:
        return True

    def reserved(self) -> AbstractContextManager[None]:
        return nullcontext()

    def receptor_slot(self) -> AbstractContextManager[None]:
        return nullcontext()

    @contextmanager
    def writing(self, *, shared: bool = False) -> Iterator[SqlConnection]:
        db = through_driver(self._connection)
        with self._lock:
            db.run("SAVEPOINT rhythms")
            try:
                yield db
            except BaseException:
                db.run("ROLLBACK TO rhythms")
                raise
            finally:
                db.run("RELEASE rhythms")

    def reading(self) -> AbstractContextManager[SqlConnection]:
        return self.writing()

    def snapshot(self) -> AbstractContextManager[SqlConnection]:
        return self.writing()

    def is_held_by_this_thread(self) -> bool:
        """Always, so that no write is left to another thread."""
        return True

    def lending(self, db: SqlConnection) -> AbstractContextManager[Any]:
        return nullcontext(db.connection)

    def set_clock(self, db: SqlConnection) -> None:
        """A test brings its own clock."""

    def sender(self) -> str:
        return ""

    def announce(self, db: SqlConnection, wakes: Wake, sender: str) -> None:
        """No other process can see this connection's work."""

    def expect_change(self) -> None:
        """No other process can make one."""

    def listen(self, wake: Callable[[Wake], None], stop: Event) -> None:
        stop.wait()

    def close(self) -> None:
        """The connection is the test's."""
