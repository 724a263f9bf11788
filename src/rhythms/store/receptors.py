"""The table of receptors. Whoever changes a receptor's deliveries holds the lock on its row."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rhythms.model.receptor import ReceptorRow
from rhythms.schedule.instants import Micros
from rhythms.store.connection import listed
from rhythms.store.table import Table, columns


class LockedReceptor(NamedTuple):
    """A receptor that this transaction has locked."""

    id: int
    name: str
    concurrency: int | None
    at_most_once: int
    definition: str | None
    renamed_to: str | None


class Backlog(NamedTuple):
    """When a receptor's earliest delivery is due."""

    receptor_id: int
    due_at: Micros


_DEFINITION = [name for name in ReceptorRow._fields if name != "id"]


class Receptors(Table):
    __slots__ = ()

    def all(self) -> list[ReceptorRow]:
        return self.db.rows(
            ReceptorRow,
            f"""SELECT {columns(ReceptorRow)} FROM rhythms_receptors
            WHERE deployment = :deployment ORDER BY name""",
        )

    def put(self, rows: Sequence[ReceptorRow]) -> None:
        self.db.run_batch(
            f"""INSERT INTO rhythms_receptors (deployment, {", ".join(_DEFINITION)})
            SELECT :deployment, {columns(ReceptorRow, "b", without="id")} FROM @batch AS b
            WHERE true ON CONFLICT (deployment, name) DO UPDATE
            SET {", ".join(f"{name} = excluded.{name}" for name in _DEFINITION)}""",
            rows,
        )

    def lock(self, ids: Iterable[int], *, wait: bool) -> dict[int, LockedReceptor]:
        """Take receptors, or without `wait` those of them that no other transaction has."""
        found = self.db.rows(
            LockedReceptor,
            f"""SELECT {columns(LockedReceptor)} FROM rhythms_receptors WHERE id @in_integers(ids)
            ORDER BY id {"@lock" if wait else "@lock_or_skip"}""",
            ids=listed(ids),
        )
        return {held.id: held for held in found}

    def backlogs(self) -> list[Backlog]:
        """The receptors that have deliveries to claim, now or later."""
        found = self.db.rows(
            Backlog,
            """SELECT id, (SELECT min(due_at) FROM rhythms_deliveries
                WHERE receptor_id = r.id AND due_at IS NOT NULL)
            FROM rhythms_receptors AS r WHERE deployment = :deployment""",
        )
        return [each for each in found if each.due_at is not None]
