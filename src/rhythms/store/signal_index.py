"""The index by which a wait finds its signal in one lookup, and the signals that runs have taken.

Each shape of wait (model/waits.py) has entries for the signals that it could take. A new entry's
`position` is past all that its shape has, so a run can go on from the last that it took. It is
never before the signal's instant, so a run can begin at the instant when it was enqueued.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from rhythms.model.signal import CALL_PREFIX
from rhythms.model.waits import Shape
from rhythms.schedule.instants import Micros
from rhythms.store.connection import listed
from rhythms.store.table import Table, columns, prefix_end


class ShapeRow(NamedTuple):
    """A shape whose index has every signal from `indexed_from` on."""

    head: str
    pattern: str
    fields: str
    # It is part of every key, so that the entries of a shape that was pruned are never found.
    token: str
    indexed_from: Micros
    last_position: int
    used_at: Micros

    @property
    def shape(self) -> Shape:
        return Shape(self.head, self.pattern, self.fields)


class Emitted(NamedTuple):
    """A signal, as far as it decides its keys."""

    actual_at: Micros
    sequence: int
    id: str
    name: str
    payload: str


class IndexEntry(NamedTuple):
    key: str
    position: int
    signal_id: str


class Found(NamedTuple):
    """A signal that a run may take, and its position. The rest are the fields of a `SignalRow`."""

    position: int
    id: str
    name: str
    payload: str
    intended_at: Micros
    actual_at: Micros
    rhythm: str | None
    key: str | None
    was_catchup: int
    missed_count: int
    covers_from: Micros | None
    cause: str
    depth: int


_IN_HISTORY = f"""FROM rhythms_signals WHERE deployment = :deployment
    AND actual_at >= :since AND actual_at < :before
    AND name >= :head AND name < :head_end AND substr(name, 1, {len(CALL_PREFIX)}) <> :calls"""

# Of the signals at the very instant of the run's own, those with a lower sequence came before it.
# On PostgreSQL that is known only within the block of numbers that one connection has drawn.
_AFTER_OWN = """(s.actual_at <> own.actual_at OR s.sequence > own.sequence
    OR (s.sequence - 1) / @sequence_block <> (own.sequence - 1) / @sequence_block)"""


class SignalIndex(Table):
    """Whoever changes it holds the outbox's lock."""

    __slots__ = ()

    def shape(self, shape: Shape) -> ShapeRow | None:
        return self.db.row(
            ShapeRow,
            f"""SELECT {columns(ShapeRow)} FROM rhythms_wait_shapes WHERE deployment = :deployment
            AND head = :head AND pattern = :pattern AND fields = :fields""",
            **shape._asdict(),
        )

    def shapes_for(self, names: Iterable[str]) -> list[ShapeRow]:
        """The shapes whose heads any of the names begin with."""
        return self.db.rows(
            ShapeRow,
            f"""SELECT {columns(ShapeRow)} FROM rhythms_wait_shapes
            WHERE deployment = :deployment AND head @in_texts(heads)""",
            heads=listed({name[:end] for name in names for end in range(len(name) + 1)}),
        )

    def put_shapes(self, shapes: Sequence[ShapeRow]) -> None:
        self.db.run_batch(
            f"""INSERT INTO rhythms_wait_shapes (deployment, {columns(ShapeRow)})
            SELECT :deployment, {columns(ShapeRow, "b")} FROM @batch AS b WHERE true
            ON CONFLICT (deployment, head, pattern, fields) DO UPDATE
            SET indexed_from = excluded.indexed_from, last_position = excluded.last_position,
                used_at = excluded.used_at""",
            shapes,
        )

    def delete_unused_shapes(self, cutoff: Micros) -> None:
        """Delete the shapes that no run waits by, and none has since `cutoff`."""
        self.db.run(
            """DELETE FROM rhythms_wait_shapes WHERE deployment = :deployment AND used_at < :cutoff
            AND (SELECT 1 FROM rhythms_waits WHERE token = rhythms_wait_shapes.token LIMIT 1)
                IS NULL""",
            cutoff=cutoff,
        )

    def signals(self, ids: Iterable[str]) -> dict[str, Emitted]:
        found = self.db.rows(
            Emitted,
            f"SELECT {columns(Emitted)} FROM rhythms_signals WHERE id @in_texts(ids)",
            ids=listed(ids),
        )
        return {each.id: each for each in found}

    def history(
        self, head: str, since: Micros, before: Micros, about: int
    ) -> tuple[Micros, list[Emitted]]:
        """The last signals in a span whose names begin with `head`, and from when that is all.

        There are `about` so many, since those of one instant are never split.
        """
        span: dict[str, Any] = {
            "head": head,
            "head_end": prefix_end(head),
            "before": before,
            "calls": CALL_PREFIX,
        }
        reached = self.db.value(
            f"SELECT actual_at {_IN_HISTORY} ORDER BY actual_at DESC LIMIT 1 OFFSET :about",
            since=since,
            about=about,
            **span,
        )
        since = since if reached is None else reached
        found = self.db.rows(
            Emitted, f"SELECT {columns(Emitted)} {_IN_HISTORY}", since=since, **span
        )
        return since, sorted(found)

    def add(self, entries: Sequence[IndexEntry]) -> None:
        self.db.run_batch(
            f"""INSERT INTO rhythms_signal_keys ({columns(IndexEntry)})
            SELECT {columns(IndexEntry, "b")} FROM @batch AS b WHERE true ON CONFLICT DO NOTHING""",
            entries,
        )

    def first_untaken(self, run_id: int, signal_id: str, key: str, since: Micros) -> Found | None:
        """The first signal under `key` that the run, whose own is `signal_id`, may take."""
        return self.db.row(
            Found,
            f"""SELECT k.position, s.id, s.name, s.payload, s.intended_at, s.actual_at, s.rhythm,
                s.key, s.was_catchup, s.missed_count,
                CASE WHEN s.coalesced = 1 THEN s.missed_from END, s.cause, s.depth
            FROM (
                SELECT position, signal_id FROM rhythms_signal_keys AS k
                WHERE key = :key AND position >= coalesce((
                        SELECT position FROM rhythms_takes WHERE delivery_id = :id AND key = :key
                        ORDER BY position DESC LIMIT 1), :since)
                    AND (SELECT 1 FROM rhythms_takes
                        WHERE signal_id = k.signal_id AND delivery_id = :id) IS NULL
                    AND (SELECT 1 FROM rhythms_signals AS own CROSS JOIN rhythms_signals AS s
                        WHERE own.id = :signal_id AND s.id = k.signal_id
                            AND s.actual_at + 0 >= :since AND {_AFTER_OWN}) = 1
                ORDER BY position LIMIT 1
            ) AS k CROSS JOIN rhythms_signals AS s WHERE s.id @is(k.signal_id)""",
            id=run_id,
            signal_id=signal_id,
            key=key,
            since=since,
        )

    def take(self, run_id: int, entry: IndexEntry) -> None:
        """Remember, for as long as the signal is kept, that the run has taken it."""
        self.db.run(
            f"""INSERT INTO rhythms_takes (delivery_id, {columns(IndexEntry)})
            VALUES (:id, :key, :position, :signal_id)""",
            id=run_id,
            **entry._asdict(),
        )
