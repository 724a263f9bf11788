"""The table of deployments."""

import os

from rhythms.model.jumps import Timeline
from rhythms.model.routing import Routes, Subscription
from rhythms.store.connection import SqlConnection
from rhythms.store.table import Table, columns
from rhythms.store.transfer import KINDS


class RouteCache:
    """The routes that a process last read, and the version that they were."""

    def __init__(self) -> None:
        self.entry: tuple[str | None, Routes] = None, Routes(())


class Deployments(Table):
    __slots__ = ("_cache",)

    def __init__(self, db: SqlConnection, cache: RouteCache) -> None:
        self.db = db
        self._cache = cache

    def register(self) -> None:
        """Give the deployment its row, unless it has one."""
        self.db.run(
            """INSERT INTO rhythms_deployments (name, routes, seen_at, jumps)
            SELECT :deployment, '', :now, '[]'
            WHERE NOT EXISTS (SELECT 1 FROM rhythms_deployments WHERE name = :deployment)
            ON CONFLICT DO NOTHING"""
        )

    def erase(self) -> None:
        """Delete the deployment, and every row of it."""
        for kind in reversed(KINDS):
            self.db.run(f"DELETE FROM rhythms_{kind.table} AS t WHERE {kind.belongs}")
        self.db.run("DELETE FROM rhythms_workers WHERE deployment = :deployment")
        self.db.run("DELETE FROM rhythms_deployments WHERE name = :deployment")

    def names(self) -> list[str]:
        """Every deployment in the database, whichever this one is."""
        return self.db.values("SELECT name FROM rhythms_deployments ORDER BY name")

    def lock(self) -> None:
        """Wait until no other process is seeding this deployment."""
        self.db.value("SELECT 1 FROM rhythms_deployments WHERE name = :deployment @lock")

    def try_lock(self) -> bool:
        """Take that lock unless another transaction has it, and say whether it was taken."""
        return self.timeline(lock=True) is not None

    def timeline(self, *, lock: bool = False) -> Timeline | None:
        """The clock's last reading and its jumps. With `lock`, None if the row is locked."""
        return self.db.row(
            Timeline,
            "SELECT seen_at, jumps FROM rhythms_deployments WHERE name = :deployment "
            + ("@lock_or_skip" if lock else ""),
        )

    def save_timeline(self, timeline: Timeline) -> None:
        self.db.run(
            """UPDATE rhythms_deployments SET seen_at = :seen_at, jumps = :jumps
            WHERE name = :deployment""",
            **timeline._asdict(),
        )

    def routes(self) -> Routes:
        """The subscriptions as they stand."""
        version = self.routes_version()
        known, routes = self._cache.entry
        if version != known:
            routes = Routes(
                self.db.rows(
                    Subscription,
                    f"""SELECT {columns(Subscription)} FROM rhythms_receptors
                    WHERE deployment = :deployment""",
                )
            )
            self._cache.entry = version, routes
        return routes

    def cached_routes(self) -> tuple[str | None, Routes]:
        """The version and the subscriptions that this process last read, which may be stale."""
        return self._cache.entry

    def routes_version(self) -> str | None:
        """A text that changes whenever a subscription does."""
        found: str | None = self.db.value(
            "SELECT routes FROM rhythms_deployments WHERE name = :deployment"
        )
        return found

    def routes_changed(self) -> None:
        # A counter would come to the same value again after a rollback.
        self.db.run(
            "UPDATE rhythms_deployments SET routes = :routes WHERE name = :deployment",
            routes=os.urandom(8).hex(),
        )
