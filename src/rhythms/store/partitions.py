"""The partitions of a receptor's due deliveries, which take turns under its limits."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from rhythms.model.delivery import Partition
from rhythms.schedule.instants import Micros
from rhythms.store.table import Table

_NEXT_KEY = """(SELECT partition_key FROM rhythms_deliveries
    WHERE receptor_id = :receptor_id AND priority = :priority AND partition_key > {}
        AND due_at IS NOT NULL ORDER BY partition_key LIMIT 1)"""

_IN_PARTITION = """FROM rhythms_deliveries WHERE receptor_id = b.receptor_id
    AND priority = b.priority AND partition_key = b.key AND due_at IS NOT NULL
    ORDER BY due_at, id"""


class Placement(NamedTuple):
    """The partition that a delivery is to be in, and when it is due."""

    id: int
    partition_key: str
    due_at: Micros


class _Deferral(NamedTuple):
    receptor_id: int
    priority: int
    key: str
    until: Micros


class Partitions(Table):
    __slots__ = ()

    def after(self, start: Partition, limit: int) -> list[Partition]:
        """The partitions that follow `start` at its priority, at one lookup each."""
        keys = self.db.values(
            f"""WITH RECURSIVE walk (key, place) AS (
                SELECT {_NEXT_KEY.format(":key")}, 1
                UNION ALL SELECT {_NEXT_KEY.format("walk.key")}, place + 1 FROM walk
                WHERE walk.key IS NOT NULL AND place < :limit)
            SELECT key FROM walk WHERE key IS NOT NULL""",
            limit=limit,
            **start._asdict(),
        )
        return [start._replace(key=key) for key in keys]

    def place(self, placements: Iterable[Placement]) -> None:
        self.db.run_batch(
            """UPDATE rhythms_deliveries SET partition_key = b.partition_key, due_at = b.due_at
            FROM @batch AS b WHERE rhythms_deliveries.id @is(b.id)""",
            list(placements),
        )

    def defer_short(self, until: Mapping[Partition, Micros], longest: int) -> int:
        """Make the deliveries of each short partition due later, and count them."""
        return self.db.run_batch(
            f"""UPDATE rhythms_deliveries SET partition_key = '', due_at = deferred.until
            FROM (SELECT d.id, b.until FROM @batch AS b CROSS JOIN rhythms_deliveries AS d
                WHERE d.id @among SELECT id {_IN_PARTITION} LIMIT :longest @end
                    AND (SELECT 1 {_IN_PARTITION} LIMIT 1 OFFSET :longest) IS NULL) AS deferred
            WHERE rhythms_deliveries.id @is(deferred.id)""",
            [_Deferral(*partition, instant) for partition, instant in until.items()],
            longest=longest,
        )
