"""What limits have in use: the attempts that are running, and the permits that rates gave out."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from rhythms.schedule.instants import Micros
from rhythms.store.connection import listed
from rhythms.store.delivery_conditions import INDEXED_STATE
from rhythms.store.table import Table

_SHARED_LIMITS = "shared limits"


def _edge(column: str, order: str) -> str:
    """A subquery for a column of the first or last unexpired row of the bucket `b`."""
    return f"""(SELECT {column} FROM rhythms_permits WHERE deployment = :deployment
        AND bucket = b.value AND expires_at > :now ORDER BY expires_at {order} LIMIT 1)"""


class Running(NamedTuple):
    """How many deliveries of one partition of a limited receptor are running."""

    receptor: str
    concurrency: int | None
    limits: str | None
    partition_key: str
    attempts: int


class Window(NamedTuple):
    """A bucket's unexpired permits. With none, all but its name are None."""

    bucket: str
    total_before: int | None
    total: int | None
    first_expiry: Micros | None
    last_expiry: Micros | None


class Grant(NamedTuple):
    bucket: str
    expires_at: Micros
    permits: int
    total: int


class Permits(Table):
    __slots__ = ()

    def lock_shared(self, names: Collection[str]) -> set[str]:
        """Lock the rows that stand for shared limits, and return the names that were free."""
        if not names:
            return set()
        select = """SELECT key FROM rhythms_notes WHERE deployment = :deployment
            AND topic = :topic AND key @in_texts(names) @lock_or_skip"""
        given = {"topic": _SHARED_LIMITS, "names": listed(sorted(names))}
        locked = set(self.db.values(select, **given))
        if len(locked) < len(names) and self.db.run(
            """INSERT INTO rhythms_notes (deployment, topic, key, value)
            SELECT :deployment, :topic, value, 'null' FROM @texts(names) AS wanted
            WHERE true ON CONFLICT DO NOTHING""",
            **given,
        ):
            locked = set(self.db.values(select, **given))
        return locked

    def running(self) -> list[Running]:
        """What is running under any limit. To be exact, it is read once the limits are locked."""
        return self.db.rows(
            Running,
            f"""SELECT r.name, r.concurrency, r.limits, d.partition_key, d.attempts FROM (
                SELECT receptor_id + 0 AS receptor_id, partition_key, count(*) AS attempts
                FROM rhythms_deliveries AS d WHERE d.state = 'running' AND {INDEXED_STATE}
                GROUP BY 1, 2) AS d
            CROSS JOIN rhythms_receptors AS r
            WHERE r.id @is(d.receptor_id) AND r.deployment || '' = :deployment
                AND (r.concurrency IS NOT NULL OR r.limits IS NOT NULL)""",
        )

    def windows(self, buckets: Collection[str]) -> list[Window]:
        """The running sums make this two lookups a bucket, however many permits it has."""
        if not buckets:
            return []
        return self.db.rows(
            Window,
            f"""SELECT b.value, {_edge("total - permits", "ASC")}, {_edge("total", "DESC")},
                {_edge("expires_at", "ASC")}, {_edge("expires_at", "DESC")}
            FROM @texts(buckets) AS b""",
            buckets=listed(buckets),
        )

    def grant(self, grants: Sequence[Grant]) -> None:
        """Record permits, and delete the expired ones of their buckets."""
        if grants:
            self._delete_expired(each.bucket for each in grants)
            self.db.run_batch(
                """INSERT INTO rhythms_permits
                    (deployment, granted_at, bucket, expires_at, permits, total)
                SELECT :deployment, :now, b.bucket, b.expires_at, b.permits, b.total
                FROM @batch AS b
                WHERE true ON CONFLICT (deployment, bucket, expires_at) DO UPDATE
                SET permits = rhythms_permits.permits + excluded.permits, total = excluded.total""",
                grants,
            )

    def prune(self, limit: int) -> bool:
        """Delete the expired permits of some buckets, and say whether there may be more."""
        buckets = self.db.values(
            """SELECT DISTINCT bucket FROM rhythms_permits
            WHERE deployment = :deployment AND expires_at <= :now LIMIT :limit""",
            limit=limit,
        )
        if buckets:
            self._delete_expired(buckets)
        return len(buckets) == limit

    def _delete_expired(self, buckets: Iterable[str]) -> None:
        self.db.run(
            """DELETE FROM rhythms_permits
            WHERE deployment = :deployment AND bucket @in_texts(buckets) AND expires_at <= :now""",
            buckets=listed(buckets),
        )
