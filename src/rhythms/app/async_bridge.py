"""Lets an operation, which is blocking code on a thread, use the caller's async connection."""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from typing import Any, NamedTuple, TypeVar

from rhythms.model.errors import InvalidInput
from rhythms.store.connection import Result, SqlConnection, in_pyformat
from rhythms.store.dialect import POSTGRESQL, SQLITE, Dialect
from rhythms.store.external import commits_by_itself

T = TypeVar("T")
Parameters = Mapping[str, Any]


class _Fetched(NamedTuple):
    rowcount: int
    rows: Sequence[Any]

    def fetchall(self) -> Sequence[Any]:
        return self.rows


class _Adapter(NamedTuple):
    """An async connection: its dialect's name, whether it is in autocommit, and its `execute`."""

    dialect: str
    autocommit: bool
    execute: Callable[[str, Parameters], Awaitable[Result]]


async def with_connection(operation: Callable[[Any], T], connection: Any, dialect: Dialect) -> T:
    """Call `operation` on a thread, with a blocking form of `connection`.

    Its statements run in the calling task, so none can follow that task's cancellation.
    """
    adapter = await _adapt(connection)
    if adapter is None:
        return await _on_a_thread(operation, connection)
    if adapter.dialect != dialect.name:
        raise InvalidInput(
            f"the connection is to {adapter.dialect}, but the engine is on {dialect.name}",
            "connection",
        )
    if adapter.autocommit:
        return await _on_a_thread(operation, None)

    loop = asyncio.get_running_loop()
    statements: asyncio.Queue[tuple[str, Parameters, Future[Result]] | None] = asyncio.Queue()
    finished: Future[Result] = Future()

    def execute(sql: str, parameters: Parameters) -> Result:
        answer: Future[Result] = Future()
        loop.call_soon_threadsafe(statements.put_nowait, (sql, parameters, answer))
        wait((answer, finished), return_when=FIRST_COMPLETED)
        return (answer if answer.done() else finished).result()

    work = _on_a_thread(operation, SqlConnection(dialect, execute, connection))
    work.add_done_callback(lambda _: statements.put_nowait(None))
    try:
        while (statement := await statements.get()) is not None:
            sql, parameters, answer = statement
            try:
                answer.set_result(await adapter.execute(sql, parameters))
            except Exception as error:
                answer.set_exception(error)
        return work.result()
    finally:
        work.cancel()
        finished.set_exception(asyncio.CancelledError())


def _on_a_thread(operation: Callable[[Any], T], connection: Any) -> asyncio.Future[T]:
    # A shared pool could be full of calls that wait for the locks of this very connection.
    thread = ThreadPoolExecutor(1, "rhythms-aio")
    work = thread.submit(copy_context().run, operation, connection)
    thread.shutdown(wait=False)
    return asyncio.wrap_future(work)


async def _adapt(connection: Any) -> _Adapter | None:
    """None if `connection` is not async. The store then accepts or refuses it."""
    classes = type(connection).__mro__
    if any(each.__module__.startswith("sqlalchemy.ext.asyncio") for each in classes):
        return await _through_sqlalchemy(connection)
    packages = {each.__module__.partition(".")[0] for each in classes}
    if "aiosqlite" in packages:
        return _through_aiosqlite(connection)
    if "psycopg" in packages and isinstance(connection, sys.modules["psycopg"].AsyncConnection):
        return _through_psycopg(connection)
    return None


async def _through_sqlalchemy(connection: Any) -> _Adapter:
    if hasattr(connection, "get_bind"):
        connection = await connection.connection()
    if not hasattr(connection, "get_raw_connection"):
        raise InvalidInput(
            "connection must be an AsyncConnection or AsyncSession, not an "
            f"{type(connection).__name__}; open one from it",
            "connection",
        )

    async def execute(sql: str, parameters: Parameters) -> Result:
        result = await connection.execute(sys.modules["sqlalchemy"].text(sql), parameters)
        return _Fetched(result.rowcount, result.fetchall() if result.returns_rows else ())

    raw = await connection.get_raw_connection()
    if connection.dialect.driver == "asyncpg":
        # asyncpg has no such mode, so SQLAlchemy's adapter keeps the setting.
        autocommit = raw.autocommit and not raw.driver_connection.is_in_transaction()
    else:
        autocommit = commits_by_itself(raw.driver_connection)
    return _Adapter(connection.dialect.name, autocommit, execute)


def _through_aiosqlite(connection: Any) -> _Adapter:
    async def execute(sql: str, parameters: Parameters) -> Result:
        async with connection.execute(sql, parameters) as cursor:
            cursor.row_factory = None
            rows = await cursor.fetchall()
            return _Fetched(cursor.rowcount, rows)

    return _Adapter(SQLITE.name, commits_by_itself(connection), execute)


def _through_psycopg(connection: Any) -> _Adapter:
    psycopg = sys.modules["psycopg"]

    async def execute(sql: str, parameters: Parameters) -> Result:
        cursor = psycopg.AsyncCursor(connection, row_factory=psycopg.rows.tuple_row)
        await cursor.execute(in_pyformat(sql), parameters)
        return _Fetched(cursor.rowcount, await cursor.fetchall() if cursor.description else ())

    return _Adapter(POSTGRESQL.name, commits_by_itself(connection), execute)
