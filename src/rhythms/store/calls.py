"""How calls stand, for those who wait for their results."""

from collections.abc import Iterable
from typing import NamedTuple

from rhythms.schedule.instants import Micros
from rhythms.store.connection import listed
from rhythms.store.delivery_conditions import OF_SIGNAL
from rhythms.store.table import Table


class CallRow(NamedTuple):
    """A call, by the id of its signal, and its one delivery."""

    id: str
    name: str
    delivery_id: int
    state: str
    ended_at: Micros | None
    result: str | None


class Calls(Table):
    __slots__ = ()

    def get(self, ids: Iterable[str]) -> dict[str, CallRow]:
        """Those of the calls that history has."""
        found = self.db.rows(
            CallRow,
            f"""SELECT s.id, s.name, d.id, d.state, d.ended_at, d.output
            FROM rhythms_signals AS s CROSS JOIN rhythms_deliveries AS d
            WHERE s.id @in_texts(ids) AND s.deployment || '' = :deployment AND {OF_SIGNAL}""",
            ids=listed(ids),
        )
        return {each.id: each for each in found}
