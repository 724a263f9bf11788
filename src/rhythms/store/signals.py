"""The table of signals, which is also the history of fires."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from rhythms.model.jumps import LONG_JUMP
from rhythms.model.limits import LARGEST_ID
from rhythms.model.signal import Fire, Misses
from rhythms.schedule.instants import Micros
from rhythms.store.connection import listed
from rhythms.store.delivery_conditions import OF_SIGNAL
from rhythms.store.table import Table, columns, where

# `overlap` belongs to the deliveries. A fire with no payload takes its rhythm's or its deadline's.
_NOT_AS_GIVEN = "overlap payload priority"
INSERT_SIGNALS = f"""INSERT INTO rhythms_signals
        (deployment, actual_at, payload, {columns(Fire, without=_NOT_AS_GIVEN)})
    SELECT :deployment, :now,
        coalesce(
            b.payload,
            (SELECT r.payload FROM rhythms_rhythms AS r WHERE r.id = b.rhythm_id),
            (SELECT d.payload FROM rhythms_deadlines AS d
                WHERE d.deployment = :deployment AND d.key = b.key),
            '{{}}'),
        {columns(Fire, "b", without=_NOT_AS_GIVEN)}
    FROM @batch AS b"""
_INSERT = f"{INSERT_SIGNALS} WHERE true ON CONFLICT DO NOTHING"

# Misses may be recorded on the signal that followed them. They then end just before its tick.
_MISSES = """SELECT id, rhythm_id, schedule, missed_from,
        intended_at - CASE WHEN name IS NULL THEN 0 ELSE 1 END, missed_count - accounted,
        coalesced
    FROM rhythms_signals WHERE missed_count > accounted AND schedule IS NOT NULL"""


class _Tick(NamedTuple):
    rhythm_id: int
    at: Micros | None


class _Amendment(NamedTuple):
    id: str
    ticks: int


class Signals(Table):
    __slots__ = ()

    def insert(self, fires: Sequence[Fire]) -> int:
        """Write the rows whose ids are new, and return how many were."""
        return self.db.run_batch(_INSERT, fires)

    def payload(self, signal_id: str) -> str:
        found: str = self.db.value(
            "SELECT payload FROM rhythms_signals WHERE id = :id", id=signal_id
        )
        return found

    def existing(self, ids: Iterable[str]) -> set[str]:
        """Those of `ids` that are stored."""
        return set(
            self.db.values(
                "SELECT id FROM rhythms_signals WHERE id @in_texts(ids)", ids=listed(ids)
            )
        )

    def signalled(self, since: Mapping[int, Micros | None]) -> dict[int, set[Micros]]:
        """By rhythm, its ticks from the given instant on that have a signal."""
        found: dict[int, set[Micros]] = {}
        for rhythm_id, tick in self.db.rows(
            _Tick,
            """SELECT s.rhythm_id, s.intended_at FROM @batch AS b CROSS JOIN rhythms_signals AS s
            WHERE s.id @among SELECT id FROM rhythms_signals WHERE rhythm_id = b.rhythm_id
                AND intended_at >= b.at AND cause IN ('tick', 'backfill') @end""",
            [_Tick(*each) for each in since.items()],
        ):
            found.setdefault(rhythm_id, set()).add(tick or 0)
        return found

    def misses_of(self, rhythm_id: int | None, since: Micros, limit: int = 1 << 62) -> list[Misses]:
        """A rhythm's runs of misses that end at `since` or later, oldest first."""
        return self.db.rows(
            Misses,
            f"""{_MISSES} AND rhythm_id = :id AND intended_at >= :since
            ORDER BY intended_at LIMIT :limit""",
            id=rhythm_id,
            since=since,
            limit=limit,
        )

    def misses_in_the_future(self) -> list[Misses]:
        """The runs of misses that were written by a clock that ran ahead."""
        return self.db.rows(Misses, f"{_MISSES} AND deployment = :deployment AND actual_at > :now")

    def amend(self, ticks_by_id: dict[str, int]) -> None:
        """Count fewer ticks in runs of misses, as after a backfill, and delete those left empty."""
        batch = [_Amendment(*each) for each in ticks_by_id.items()]
        self.db.run_batch(
            """UPDATE rhythms_signals SET accounted = accounted + b.ticks
            FROM @batch AS b WHERE rhythms_signals.id @is(b.id)""",
            batch,
        )
        self.db.run_batch(
            """DELETE FROM rhythms_signals WHERE id @among SELECT b.id FROM @batch AS b @end
            AND name IS NULL AND accounted >= missed_count""",
            batch,
        )

    def reassign(self, rhythm_id: int | None, target_id: int | None) -> None:
        """Make one rhythm's history part of another's."""
        self.db.run(
            "UPDATE rhythms_signals SET rhythm_id = :target_id WHERE rhythm_id = :rhythm_id",
            rhythm_id=rhythm_id,
            target_id=target_id,
        )

    def last_successful_run(self, receptor: str, among: int = LARGEST_ID) -> Micros | None:
        """When a receptor last succeeded, on any signal, `among` so many of its latest endings."""
        # An older run may end after a newer one, so the latest few are compared.
        found: Micros | None = self.db.value(
            """SELECT max(ended_at) FROM (
                SELECT ended_at FROM (
                    SELECT ended_at, state FROM rhythms_deliveries
                    WHERE receptor_id = (SELECT id FROM rhythms_receptors
                            WHERE deployment = :deployment AND name = :receptor)
                        AND ended_at IS NOT NULL
                    ORDER BY receptor_id DESC, id DESC LIMIT :most) AS ended
                WHERE state || '' = 'succeeded' AND ended_at <= :plausible LIMIT 100) AS latest""",
            receptor=receptor,
            most=among,
            plausible=self.db.common["now"] + LONG_JUMP,
        )
        return found

    def last_success(self, rhythm_id: int | None, since: Micros | None = None) -> Micros | None:
        """When the deliveries of one of the rhythm's ticks, from `since` on, last all succeeded.

        One far in the future is ignored: a wrong clock wrote it, and it would stay the latest.
        """
        recent = where({"intended_at >= :since": since})
        found: Micros | None = self.db.value(
            f"""SELECT (SELECT max(ended_at) FROM rhythms_deliveries AS d WHERE {OF_SIGNAL})
            FROM rhythms_signals AS s
            WHERE rhythm_id = :rhythm_id{recent} AND (
                SELECT min(CASE WHEN state = 'succeeded' AND ended_at <= :plausible
                    THEN 1 ELSE 0 END)
                FROM rhythms_deliveries AS d WHERE {OF_SIGNAL}) = 1
            ORDER BY intended_at DESC LIMIT 1""",
            rhythm_id=rhythm_id,
            since=since,
            plausible=self.db.common["now"] + LONG_JUMP,
        )
        return found
