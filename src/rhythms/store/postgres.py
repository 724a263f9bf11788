"""PostgreSQL: a few connections a process, the server's clock, and wake-ups by NOTIFY."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from threading import Event
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row

from rhythms.model.clock import Clock
from rhythms.model.errors import DatabaseError, Deadlock, Outage
from rhythms.model.secrets import SHORTEST_SECRET, keep_secret, redact
from rhythms.schedule.instants import Micros
from rhythms.store.connection import Result, SqlConnection, in_pyformat
from rhythms.store.dialect import POSTGRESQL
from rhythms.store.postgres_url import connection_parameters

IDLE_CONNECTIONS = 4
CHANNEL = "rhythms"
# Behind a transaction pooler nothing can listen, so look this often.
POLL_INTERVAL = 0.25

_CONNECTION_DEFAULTS = {
    "application_name": "rhythms",
    "client_encoding": "UTF8",
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "25000",
}
_SETTINGS = {
    # A frozen replica would keep its locks for good.
    "idle_in_transaction_session_timeout": "10s",
    # Each statement is written for an index. A queue's size changes a thousandfold in a second,
    # and a plan that is chosen by yesterday's statistics scans the whole table for every batch.
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "jit": "off",
}
_BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED"
_BEGIN_SHARED = f"{_BEGIN}; SET LOCAL lock_timeout = '20ms'"
_SET = "; ".join(f"SET {name} = '{value}'" for name, value in _SETTINGS.items())
_SET_LOCAL = "SELECT " + ", ".join(f"set_config('{n}', '{v}', true)" for n, v in _SETTINGS.items())
_UNSET_LOCAL = "SELECT " + ", ".join(f"set_config('{name}', NULL, true)" for name in _SETTINGS)

Connection = psycopg.Connection[tuple[Any, ...]]


class ServerClock(Clock):
    """The server's time, carried forward between readings by this host's monotonic clock."""

    def __init__(self) -> None:
        self._offset = (time.time_ns() - time.monotonic_ns()) // 1_000
        self._read_at = 0.0

    def micros(self) -> Micros:
        return time.monotonic_ns() // 1_000 + self._offset

    def read(self, db: SqlConnection) -> None:
        """Ask the server, unless it was asked just now."""
        # The wall clock notices a suspend, which the monotonic clock sleeps through.
        if abs(time.time() - self._read_at) < 1:
            return
        asked = time.monotonic_ns() // 1_000
        server = db.value("SELECT CAST(extract(epoch FROM clock_timestamp()) * 1e6 AS bigint)")
        lowest, highest = server - time.monotonic_ns() // 1_000, server - asked
        # The lowest is never ahead of the server, so nothing fires early.
        if not self._read_at or not lowest <= self._offset <= highest:
            self._offset = lowest
        self._read_at = time.time()


class Postgres:
    """A PostgreSQL database, reached directly or through a transaction pooler."""

    dialect = POSTGRESQL

    def __init__(self, url: str) -> None:
        self._parameters: dict[str, Any] = _CONNECTION_DEFAULTS | connection_parameters(url)
        if len(password := self._parameters.get("password", "")) >= SHORTEST_SECRET:
            keep_secret(password)
        self._clock = ServerClock()
        self.clock: Clock = self._clock
        self._idle: list[Connection] = []
        self._process = os.getpid()
        self._pooled = False
        self._token = os.urandom(8).hex()

    def describe(self) -> str:
        get = self._parameters.get
        port = f":{get('port')}" if get("port") else ""
        return f"postgresql://{get('host', '')}{port}/{get('dbname', '')}"

    def exists(self) -> bool:
        return True

    @contextmanager
    def reading(self) -> Iterator[SqlConnection]:
        db = self._take(lambda db: self._clock.read(db))
        try:
            yield db
        finally:
            self._give_back(db.connection)

    @contextmanager
    def writing(self, *, shared: bool = False) -> Iterator[SqlConnection]:
        def begin(db: SqlConnection) -> None:
            command = _BEGIN_SHARED if shared else _BEGIN
            self._command(db, f"{command}; {_SET_LOCAL}" if self._pooled else command)

        db = self._take(begin)
        try:
            yield db
            self._command(db, "COMMIT")
        except BaseException:
            with suppress(DatabaseError):
                self._command(db, "ROLLBACK")
            raise
        finally:
            self._give_back(db.connection)

    @contextmanager
    def lending(self, db: SqlConnection) -> Iterator[Any]:
        db.run(_UNSET_LOCAL)
        try:
            yield db.connection
        except psycopg.Error as error:
            if db.connection.broken:
                raise self._refusal(error) from None
            raise
        finally:
            db.connection.row_factory, db.connection.cursor_factory = tuple_row, psycopg.Cursor
        db.run(_SET_LOCAL)

    @contextmanager
    def snapshot(self) -> Iterator[SqlConnection]:
        with self.writing() as db:
            self._command(
                db,
                f"COMMIT; BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; {_SET_LOCAL}; "
                "SET LOCAL idle_in_transaction_session_timeout = 0",
            )
            yield db

    def is_held_by_this_thread(self) -> bool:
        return False

    def set_clock(self, db: SqlConnection) -> None:
        self._clock.read(db)

    def announce(self, db: SqlConnection, *, to_self: bool) -> None:
        db.run(f"NOTIFY {CHANNEL}, '{'' if to_self else self._token}'")

    def listen(self, wake: Callable[[], None], stop: Event) -> None:
        with self._connect() as connection, self._translated():
            if not self._pooled:
                connection.execute(f"LISTEN {CHANNEL}")
                wake()
                while not stop.is_set():
                    for notice in connection.notifies(timeout=1):
                        if notice.payload != self._token:
                            wake()
        while not stop.wait(POLL_INTERVAL):
            wake()

    def close(self) -> None:
        self._forget_inherited()
        while self._idle:
            with suppress(IndexError):
                self._idle.pop().close()

    def _take(self, first_use: Callable[[SqlConnection], None]) -> SqlConnection:
        self._forget_inherited()
        while True:
            try:
                connection, fresh = self._idle.pop(), False
            except IndexError:
                connection, fresh = self._connect(), True
            db = SqlConnection(POSTGRESQL, partial(self._execute, connection), connection)
            try:
                first_use(db)
            except DatabaseError:
                # One that sat idle through a restart of the server says nothing about the next.
                connection.close()
                if fresh:
                    raise
            else:
                return db

    def _give_back(self, connection: Connection) -> None:
        usable = connection.pgconn.transaction_status == TransactionStatus.IDLE
        if usable and len(self._idle) < IDLE_CONNECTIONS:
            self._idle.append(connection)
        else:
            connection.close()

    def _forget_inherited(self) -> None:
        # psycopg leaves a connection of another process open when it is collected.
        if self._process != os.getpid():
            self._process, self._idle, self._token = os.getpid(), [], os.urandom(8).hex()

    def _connect(self) -> Connection:
        with self._translated():
            connection = psycopg.connect(autocommit=True, **self._parameters)
            ((backend,),) = connection.execute("SELECT pg_backend_pid()").fetchall()
            # A pooler makes up the process id that it greets a client with. Behind one, no
            # setting or prepared statement outlives its transaction.
            self._pooled = backend != connection.info.backend_pid
            if self._pooled:
                connection.prepare_threshold = None
            else:
                connection.execute(_SET)
            return connection

    def _execute(self, connection: Connection, sql: str, parameters: Mapping[str, Any]) -> Result:
        try:
            return connection.execute(in_pyformat(sql).encode(), parameters)
        except psycopg.Error as error:
            raise self._refusal(error) from None

    def _command(self, db: SqlConnection, sql: str) -> None:
        try:
            db.connection.execute(sql, prepare=False)
        except psycopg.Error as error:
            raise self._refusal(error) from None

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            raise self._refusal(error) from None

    def _refusal(self, error: psycopg.Error) -> DatabaseError:
        reason = error.diag.message_primary or " ".join(str(error).split())
        lost = error.diag.severity_nonlocalized == "FATAL"
        passing = lost or isinstance(error, psycopg.OperationalError)
        message = f"{self.describe()}: {redact(reason)}"
        if isinstance(error, psycopg.errors.DeadlockDetected):
            return Deadlock(message)
        return (Outage if passing else DatabaseError)(message)
