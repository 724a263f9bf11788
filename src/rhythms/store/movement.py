"""Whether a receptor's work is moving. Each lookup is bounded, however long the backlog is."""

from rhythms.model.limits import LARGEST_ID
from rhythms.schedule.instants import Micros
from rhythms.store.delivery_conditions import INDEXED_STATE
from rhythms.store.table import Table

# No index goes by when things ended, so each lookup examines this many of the likeliest rows.
EXAMINED = 1_000


class Movement(Table):
    __slots__ = ()

    def busy_receptors(self, since: Micros) -> set[int]:
        """The receptors with a running delivery, or an event in a journal `since` then.

        An attempt that is to be retried, or that went to sleep, leaves only an event. What an
        operator does by hand does not count.
        """
        return set(
            self.db.values(
                f"""SELECT d.receptor_id FROM rhythms_deliveries AS d
                WHERE d.state = 'running' AND {INDEXED_STATE}
                UNION SELECT (SELECT receptor_id FROM rhythms_deliveries WHERE id = e.delivery_id)
                FROM (
                    SELECT delivery_id, at, kind FROM rhythms_events ORDER BY id DESC LIMIT :limit
                ) AS e WHERE e.at >= :since AND e.kind NOT IN ('cancelled', 'retried')""",
                since=since,
                limit=EXAMINED,
            )
        )

    def has_ended_any(self, receptor_id: int, since: Micros) -> bool:
        """Whether one of the receptor's deliveries has ended `since` then, other than cancelled."""
        # New work ends among the newest ids. Older work that has woken, or is being retried, ends
        # just ahead of the delivery that is next in line.
        next_in_line = self.db.value(
            """SELECT id FROM rhythms_deliveries WHERE receptor_id = :receptor_id
            AND due_at IS NOT NULL ORDER BY receptor_id, due_at, id LIMIT 1""",
            receptor_id=receptor_id,
        )
        # With `receptor_id =`, PostgreSQL may walk the primary key through the whole backlog.
        return any(
            self.db.value(
                """SELECT 1 FROM (
                    SELECT ended_at, state FROM rhythms_deliveries
                    WHERE receptor_id >= :receptor_id AND ended_at IS NOT NULL
                        AND (receptor_id, id) < (:receptor_id, :before)
                    ORDER BY receptor_id DESC, id DESC LIMIT :limit
                ) AS latest WHERE ended_at >= :since AND state <> 'cancelled' LIMIT 1""",
                receptor_id=receptor_id,
                since=since,
                before=before,
                limit=EXAMINED,
            )
            for before in (LARGEST_ID, next_in_line or 0)
        )
