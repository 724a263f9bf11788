"""The outbox: notices of what may concern a waiting run, which are dealt with after their commit.

Posting one locks nothing, so a caller's long transaction holds nothing up. And a notice is read
only once it is committed, so a wait and what it waits for cannot miss each other.
"""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import NamedTuple

from rhythms.schedule.instants import Micros
from rhythms.store.connection import listed
from rhythms.store.table import Table


class Topic(StrEnum):
    """What a notice says."""

    # A signal was emitted.
    SIGNAL = "signal"
    # A delivery that may have a parent or a wait has ended.
    ENDED = "ended"
    # A run's wait is met, and it has yet to be made due.
    MET = "met"
    # A run was cancelled, and its children may still be open.
    CANCELLED = "cancelled"


class Notice(NamedTuple):
    id: int
    signal_id: str
    delivery_id: int


class _Posted(NamedTuple):
    signal_id: str | None
    delivery_id: int | None


_IN_TOPIC = "FROM rhythms_outbox WHERE deployment = :deployment AND topic ="
_OLDEST = "ORDER BY deployment, topic, id"
_PENDING = " UNION ALL ".join(
    f"SELECT * FROM (SELECT topic {_IN_TOPIC} '{each}' {_OLDEST} LIMIT 1) AS oldest"
    for each in Topic
)


class Outbox(Table):
    __slots__ = ()

    def post_signals(self, ids: Iterable[str]) -> None:
        self._post(Topic.SIGNAL, [_Posted(each, None) for each in ids])

    def post(self, topic: Topic, delivery_ids: Iterable[int]) -> None:
        self._post(topic, [_Posted(None, each) for each in delivery_ids])

    def pending(self) -> set[str]:
        """The topics that have notices."""
        return set(self.db.values(_PENDING))

    def oldest_signal_at(self) -> Micros | None:
        """When the signal of the oldest notice was emitted."""
        found: Micros | None = self.db.value(
            f"""SELECT actual_at FROM rhythms_signals WHERE id = (
                SELECT signal_id {_IN_TOPIC} 'signal' {_OLDEST} LIMIT 1)"""
        )
        return found

    def take(self, topic: Topic, limit: int) -> list[Notice]:
        """Remove and return the oldest notices that no other transaction is dealing with."""
        found = self.db.rows(
            Notice,
            f"""SELECT id, signal_id, delivery_id {_IN_TOPIC} :topic
            {_OLDEST} LIMIT :limit @lock_or_skip""",
            topic=topic.value,
            limit=limit,
        )
        if found:
            self.db.run(
                "DELETE FROM rhythms_outbox WHERE id @in_integers(ids)",
                ids=listed(each.id for each in found),
            )
        return sorted(found)

    def lock(self) -> None:
        """Wait until no other transaction is matching waits with signals or children.

        Whoever holds this lock must wait for no row that a caller's transaction may have locked.
        """
        # PostgreSQL locks the row that is in the way, even though it updates nothing.
        self.db.run(
            """INSERT INTO rhythms_notes (deployment, topic, key, value)
            VALUES (:deployment, 'locks', 'waits', 'null')
            ON CONFLICT (deployment, topic, key) DO UPDATE SET value = 'null' WHERE false"""
        )

    def _post(self, topic: Topic, rows: Sequence[_Posted]) -> None:
        self.db.run_batch(
            """INSERT INTO rhythms_outbox (deployment, topic, signal_id, delivery_id)
            SELECT :deployment, :topic, b.signal_id, b.delivery_id FROM @batch AS b""",
            rows,
            topic=topic.value,
        )
