"""The table of receptors. Whoever changes a receptor's deliveries holds the lock on its row."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rhythms.model.receptor import ReceptorRow
from rhythms.schedule.instants import Micros
from rhythms.store.connection import listed
from rhythms.store.delivery_conditions import OF_DEPLOYMENT
from rhythms.store.table import Table, columns


class LockedReceptor(NamedTuple):
    """A receptor that this transaction has locked."""

    id: int
    name: str
    kind: str
    concurrency: int | None
    at_most_once: int
    definition: str | None
    renamed_to: str | None


class Backlog(NamedTuple):
    """When a receptor's earliest delivery is due."""

    receptor_id: int
    due_at: Micros


_DEFINITION = [name for name in ReceptorRow._fields if name != "id"]

# Steps through the index of due deliveries with one lookup for each receptor that has any. Each
# step goes on from the deployment's next receptor, so it passes over the idle ones and those of
# other deployments. It may land on one of the latter, which the last line leaves out.
_BACKLOGS = f"""WITH RECURSIVE walk (receptor_id, due_at) AS (
        SELECT CAST(0 AS bigint), CAST(0 AS bigint)
        UNION ALL SELECT d.receptor_id, d.due_at FROM walk CROSS JOIN rhythms_deliveries AS d
        WHERE d.id @among SELECT id FROM rhythms_deliveries
            WHERE due_at IS NOT NULL AND receptor_id >= (
                SELECT id FROM rhythms_receptors
                WHERE deployment = :deployment AND id > walk.receptor_id
                ORDER BY deployment, id LIMIT 1)
            ORDER BY receptor_id, due_at LIMIT 1 @end)
    SELECT receptor_id, due_at FROM walk AS d WHERE {OF_DEPLOYMENT}"""


class Receptors(Table):
    __slots__ = ()

    def all(self) -> list[ReceptorRow]:
        return self.db.rows(
            ReceptorRow,
            f"""SELECT {columns(ReceptorRow)} FROM rhythms_receptors
            WHERE deployment = :deployment ORDER BY name""",
        )

    def put(self, rows: Sequence[ReceptorRow]) -> None:
        """Insert or update receptors, by name."""
        self.db.run_batch(
            f"""INSERT INTO rhythms_receptors (deployment, {", ".join(_DEFINITION)})
            SELECT :deployment, {columns(ReceptorRow, "b", without="id")} FROM @batch AS b
            WHERE true ON CONFLICT (deployment, name) DO UPDATE
            SET {", ".join(f"{name} = excluded.{name}" for name in _DEFINITION)}""",
            rows,
        )

    def lock(self, ids: Iterable[int], *, wait: bool) -> dict[int, LockedReceptor]:
        """Lock receptors. Without `wait`, skip those that another transaction has locked."""
        found = self.db.rows(
            LockedReceptor,
            f"""SELECT {columns(LockedReceptor)} FROM rhythms_receptors WHERE id @in_integers(ids)
            ORDER BY id {"@lock" if wait else "@lock_or_skip"}""",
            ids=listed(ids),
        )
        return {each.id: each for each in found}

    def backlogs(self) -> list[Backlog]:
        """The receptors that have deliveries to claim, now or later."""
        return self.db.rows(Backlog, _BACKLOGS)
