"""The caller's own connection, on which a write commits or rolls back with the caller's work."""

import sqlite3
import sys
from collections.abc import Mapping
from typing import Any

from rhythms.model.errors import InvalidInput
from rhythms.store.connection import Result, SqlConnection, in_pyformat
from rhythms.store.dialect import POSTGRESQL, SQLITE, Dialect


def wrap_external(connection: Any, dialect: Dialect) -> SqlConnection | None:
    """Wrap a DB-API connection, or a SQLAlchemy connection or session.

    Return None if the connection is in autocommit mode. There is then no transaction to join, and
    a write of several statements needs one of our own to be atomic.
    """
    if isinstance(connection, SqlConnection):
        return connection
    if hasattr(connection, "__aenter__"):
        raise InvalidInput(
            "an async connection goes with engine.aio, or with a task's or a handle's aio",
            "connection",
        )
    if any(kind.__module__.startswith("sqlalchemy.") for kind in type(connection).__mro__):
        db, driver = _through_sqlalchemy(connection)
    else:
        db, driver = through_driver(connection), connection
    if db.dialect is not dialect:
        raise InvalidInput(
            f"the connection is to {db.dialect.name}, but the engine is on {dialect.name}",
            "connection",
        )
    return None if commits_by_itself(driver) else db


def _through_sqlalchemy(connection: Any) -> tuple[SqlConnection, Any]:
    sqlalchemy = sys.modules["sqlalchemy"]
    if hasattr(connection, "get_bind"):
        connection = connection.connection()
    if not isinstance(connection, sqlalchemy.Connection):
        raise _unusable(connection)
    dialect = {each.name: each for each in (SQLITE, POSTGRESQL)}.get(connection.dialect.name)
    if dialect is None:
        raise _unusable(connection)

    def execute(sql: str, parameters: Mapping[str, Any]) -> Result:
        result: Result = connection.execute(sqlalchemy.text(sql), parameters)
        return result

    return SqlConnection(dialect, execute, connection), connection.connection.driver_connection


def through_driver(connection: Any) -> SqlConnection:
    """Wrap a connection of sqlite3, psycopg or psycopg2."""
    if isinstance(connection, sqlite3.Connection):
        # A cursor of our own returns tuples, whatever row factory the caller has set.
        return SqlConnection(
            SQLITE, lambda sql, given: sqlite3.Cursor(connection).execute(sql, given), connection
        )
    drivers = {kind.__module__.partition(".")[0] for kind in type(connection).__mro__}
    if not drivers & {"psycopg", "psycopg2"}:
        raise _unusable(connection)

    def execute(sql: str, parameters: Mapping[str, Any]) -> Result:
        if "psycopg" in drivers:
            psycopg = sys.modules["psycopg"]
            cursor = psycopg.Cursor(connection, row_factory=psycopg.rows.tuple_row)
        else:
            cursor = connection.cursor(cursor_factory=sys.modules["psycopg2"].extensions.cursor)
        cursor.execute(in_pyformat(sql), parameters)
        return cursor  # type: ignore[no-any-return]

    return SqlConnection(POSTGRESQL, execute, connection)


def commits_by_itself(driver: Any) -> bool:
    """Whether a driver's connection is in no transaction, and would begin none."""
    if hasattr(driver, "in_transaction"):
        mode = getattr(driver, "autocommit", None)
        automatic = mode if isinstance(mode, bool) else driver.isolation_level is None
        return automatic and not driver.in_transaction
    return bool(getattr(driver, "autocommit", False)) and not driver.info.transaction_status


def _unusable(connection: object) -> InvalidInput:
    return InvalidInput(
        "connection must be one of sqlite3, psycopg or SQLAlchemy, to SQLite or PostgreSQL, "
        f"not a {type(connection).__module__}.{type(connection).__name__}",
        "connection",
    )
