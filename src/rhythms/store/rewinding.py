"""Taking back the stamps that were made by a clock that ran ahead, once it is right again."""

from rhythms.model.arming import Armed
from rhythms.schedule.instants import Micros
from rhythms.store.deliveries import RECEPTORS
from rhythms.store.table import Table, columns


class Rewinding(Table):
    __slots__ = ()

    def deliveries(self, reached: Micros) -> None:
        """Make due what became due, or was set to retry, while the clock ran up to `reached`.

        A retry that was set before the jump keeps its instant, and so does a sleep.
        """
        self.link.run(
            f"""UPDATE rhythms_deliveries SET due_at = :now
            WHERE receptor_id IN ({RECEPTORS}) AND due_at > :now AND (
                (state = 'waiting' AND due_at <= :reached)
                OR (state = 'retrying' AND :now < (
                    SELECT at FROM rhythms_events WHERE delivery_id = rhythms_deliveries.id
                    ORDER BY id DESC LIMIT 1)))""",
            reached=reached,
        )

    def receptors(self) -> None:
        self.link.run(
            """UPDATE rhythms_receptors SET retired_at = :now
            WHERE deployment = :deployment AND retired_at > :now"""
        )

    def edits(self) -> None:
        self.link.run(
            "UPDATE rhythms_edits SET at = :now WHERE deployment = :deployment AND at > :now"
        )

    def lock_deadlines(self, after: str, limit: int) -> list[Armed]:
        """Take the next deadlines, by key, that last fired or warned later than now."""
        return self.link.rows(
            Armed,
            f"""SELECT {columns(Armed)} FROM rhythms_deadlines
            WHERE deployment = :deployment AND key > :after
                AND (fired_at > :now OR warned_at > :now)
            ORDER BY key LIMIT :limit @lock""",
            after=after,
            limit=limit,
        )
