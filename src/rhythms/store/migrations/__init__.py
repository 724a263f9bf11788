"""The schema's versions. Each is one SQL file here, applied once, at boot, under a lock."""

from importlib.resources import files

from rhythms.model.errors import DatabaseError
from rhythms.store.dialect import SQLITE
from rhythms.store.link import Link

MIGRATIONS = ("0001_first.sql",)
LATEST = len(MIGRATIONS)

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
    version: int = link.value("SELECT version FROM rhythms_schema") if link.value(exists) else 0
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
    for name in MIGRATIONS[version:]:
        for statement in files(__name__).joinpath(name).read_text("utf-8").split(";\n"):
            if statement.strip():
                link.run(statement)
    link.run("UPDATE rhythms_schema SET version = :version", version=LATEST)
