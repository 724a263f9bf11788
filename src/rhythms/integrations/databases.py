"""Finds the database that a test means by a URL, or by a SQLAlchemy engine or connection."""

import asyncio
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from os import PathLike, fspath
from typing import Any

from rhythms.app.engine import LentConnection
from rhythms.model.errors import InvalidInput

IN_MEMORY = ":memory:"

_SHARE_IT = (
    "receptors run on threads, which must all reach the one database; make its engine with "
    'poolclass=StaticPool, connect_args={"check_same_thread": False}'
)


def database_of(given: Any) -> str | LentConnection:
    """A URL if the engine can connect by itself, and otherwise the application's connection."""
    if isinstance(given, str | PathLike):
        return fspath(given)
    engine: Any = getattr(given, "sync_engine", None) or getattr(given, "engine", None)
    if not hasattr(engine, "raw_connection"):
        raise _refusal(f"give a URL, or a SQLAlchemy engine or connection, not {given!r:.80}")
    url, is_async = engine.url, hasattr(given, "sync_engine")
    is_sqlite = url.get_backend_name() == "sqlite"
    place = (url.database or IN_MEMORY) if is_sqlite else url.render_as_string()
    if hasattr(given, "in_transaction"):
        if not given.in_transaction():
            raise _refusal("the connection is in no transaction; call its begin() first")
        if is_async and not is_sqlite:
            raise _refusal(
                "the engine's threads cannot join an async connection's transaction; give its "
                "AsyncEngine, and let the test commit"
            )
        connection = given.sync_connection if is_async else given
        return _lent(connection.connection.driver_connection, place)
    if place == IN_MEMORY:
        return _lent(_only_connection(given, engine), place)
    return f"sqlite:///{place}" if is_sqlite else url.render_as_string(hide_password=False)


def _only_connection(given: Any, engine: Any) -> Any:
    from sqlalchemy import StaticPool

    if not isinstance(engine.pool, StaticPool):
        raise _refusal(_SHARE_IT)
    if given is engine:
        with engine.connect() as connection:
            return connection.connection.driver_connection

    async def connect() -> Any:
        async with given.connect() as connection:
            return (await connection.get_raw_connection()).driver_connection

    # The test's own loop may be running on this thread.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, connect()).result()


def _lent(driver: Any, place: str) -> LentConnection:
    # aiosqlite has no public way to the sqlite3 connection that it wraps.
    connection = getattr(driver, "_conn", driver)
    if isinstance(connection, sqlite3.Connection):
        with ThreadPoolExecutor(1) as thread:
            if thread.submit(connection.execute, "SELECT 1").exception():
                raise _refusal(_SHARE_IT)
    return LentConnection(connection, place)


def _refusal(message: str) -> InvalidInput:
    return InvalidInput(f"rhythms_database: {message}", "rhythms_database")
