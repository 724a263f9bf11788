"""Finds the newest deliveries that match some filters, by whichever indexes read the least."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass

from rhythms.model.signal import rhythm_lane
from rhythms.schedule.instants import Micros
from rhythms.store.connection import SqlConnection, listed
from rhythms.store.delivery_conditions import INDEXED_STATE, OF_DEPLOYMENT, RECEPTORS, of_signals
from rhythms.store.table import where

# With more fires than this, walking back through all deliveries is quicker than sorting its own.
MANY_FIRES = 20_000

# The open states that the index of what is due leaves out.
_NOT_DUE = ("queued", "running", "held")


@dataclass(frozen=True, slots=True)
class Selection:
    """None matches all. `since` goes by a delivery's end, or by its signal if it is open."""

    state: str | None
    receptor_ids: Sequence[int] | None
    rhythm_id: int | None
    signal_id: str | None
    since: Micros | None
    before: int | None

    def newest(self, db: SqlConnection, limit: int) -> list[int]:
        """The ids of the newest that match, newest first."""
        lane = self._busy_lane(db)
        by_fires = self.rhythm_id is not None and lane is None and self.signal_id is None
        filters = where(
            {
                "d.state || '' = :state": self.state,
                "d.receptor_id + 0 @in_integers(receptor_ids)": self.receptor_ids,
                "d.id < :before": self.before,
                "d.lane || '' = :lane": lane,
                "coalesce(d.ended_at, d.created_at) >= :since": self.since,
                "(SELECT rhythm_id FROM rhythms_signals WHERE id = d.signal_id) = :rhythm_id": (
                    None if by_fires else self.rhythm_id
                ),
            }
        )
        # Sorting by an expression keeps the planner from walking all ids for a signal's few.
        if self.signal_id is not None:
            ways, order = (
                [of_signals("s.id = :signal_id AND s.deployment = :deployment")],
                "d.id + 0",
            )
        elif by_fires:
            ways, order = [of_signals("s.rhythm_id = :rhythm_id")], "d.id + 0"
        else:
            ways, order = list(self._ways_by_id(db)), "d.id"
        values = asdict(self) | {"receptor_ids": listed(self.receptor_ids or ()), "lane": lane}
        ids = {
            found
            for way in ways
            for found in db.values(
                f"""SELECT d.id FROM rhythms_deliveries AS d WHERE {way}{filters}
                ORDER BY {order} DESC LIMIT :limit""",
                limit=limit,
                **values,
            )
        }
        return sorted(ids, reverse=True)[:limit]

    def _busy_lane(self, db: SqlConnection) -> str | None:
        if self.rhythm_id is None:
            return None
        name = db.value(
            """SELECT name FROM rhythms_rhythms WHERE id = :rhythm_id AND (
                SELECT 1 FROM rhythms_signals WHERE rhythm_id = :rhythm_id
                LIMIT 1 OFFSET :many) = 1""",
            rhythm_id=self.rhythm_id,
            many=MANY_FIRES,
        )
        return None if name is None else rhythm_lane(name)

    def _ways_by_id(self, db: SqlConnection) -> Iterator[str]:
        """Conditions that each go by an index, and that between them take in every match."""
        indexed = f"{INDEXED_STATE} AND {OF_DEPLOYMENT}"
        if self.state not in (None, "waiting", "succeeded"):
            yield f"d.state = :state AND {indexed}"
        elif self.state != "waiting" and self.receptor_ids is None and self.since is None:
            yield OF_DEPLOYMENT
        else:
            chosen = RECEPTORS + where({"id @in_integers(receptor_ids)": self.receptor_ids})
            if self.state != "succeeded":
                yield f"d.receptor_id IN ({chosen}) AND d.due_at IS NOT NULL"
            if self.state is None:
                yield from (f"d.state = '{each}' AND {indexed}" for each in _NOT_DUE)
            if self.state != "waiting":
                ended = "IS NOT NULL" if self.since is None else ">= :since"
                for each in db.values(chosen, receptor_ids=listed(self.receptor_ids or ())):
                    yield f"d.receptor_id = {each} AND d.ended_at {ended}"
