"""The schema's versions. Each is one SQL file here, applied once, at boot, under a lock."""

from collections.abc import Callable
from importlib.resources import files

from rhythms.model.errors import DatabaseError
from rhythms.store.dialect import SQLITE
from rhythms.store.link import Link

MIGRATIONS = ("0001_first.sql", "0002_second.sql")
LATEST = len(MIGRATIONS)

_CREATE_VERSIONS = "CREATE TABLE IF NOT EXISTS rhythms_schema (version BIGINT NOT NULL)"
_LOCK = int.from_bytes(b"rhythms")


def stored_version(link: Link) -> int:
    """How many migrations the database has had. One from a newer release is refused."""
    if link.dialect is SQLITE:
        exists = "SELECT 1 FROM sqlite_master WHERE name = 'rhythms_schema'"
    else:
        # `to_regclass` answers from a cache, which can be older than the wait for the lock.
        exists = (
            "SELECT 1 FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace "
            "WHERE relname = 'rhythms_schema' AND nspname = ANY(current_schemas(false))"
        )
    version: int = (link.value(exists) and link.value("SELECT version FROM rhythms_schema")) or 0
    if version > LATEST:
        raise DatabaseError(
            f"the database is of format {version}, from a newer release of Rhythms, and this one "
            f"knows formats up to {LATEST}; upgrade rhythms-engine"
        )
    return version


def migrate(link: Link) -> None:
    """Bring the schema up to date, inside the write transaction that `link` is in."""
    if link.dialect is not SQLITE:
        link.run(f"SELECT pg_advisory_xact_lock({_LOCK})")
    version = stored_version(link)
    link.run(_CREATE_VERSIONS)
    for name in MIGRATIONS[version:]:
        for statement in files(__name__).joinpath(name).read_text("utf-8").split(";\n"):
            if statement.strip():
                link.run(statement)
    link.run("DELETE FROM rhythms_schema")
    link.run("INSERT INTO rhythms_schema VALUES (:version)", version=LATEST)


def lock_borrowed_file(link: Link, check: Callable[[], None]) -> None:
    """Begin writing on the caller's SQLite connection, without changing anything.

    SQLite refuses a reader's upgrade without waiting, so this comes before any read. It also
    makes Python's driver open its transaction, which no statement of a migration would.
    `check` may read, and may refuse the file before anything is created in it.
    """
    write_nothing = "UPDATE rhythms_schema SET version = version WHERE 0"
    try:
        link.run(write_nothing)
    except Exception as error:
        if "no such table" not in str(error):
            raise
        check()
        link.run(_CREATE_VERSIONS)
        link.run(write_nothing)
    else:
        check()
