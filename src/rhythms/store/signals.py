"""The table of signals, which is also the history of fires."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rhythms.model.signal import Fire
from rhythms.schedule.instants import Micros
from rhythms.store.link import listed
from rhythms.store.table import Table, columns

_COPIED = "overlap payload"
_INSERT = f"""INSERT INTO rhythms_signals
        (deployment, actual_at, payload, {columns(Fire, without=_COPIED)})
    SELECT :deployment, :now,
        coalesce(
            b.payload,
            (SELECT r.payload FROM rhythms_rhythms AS r WHERE r.id = b.rhythm_id),
            (SELECT d.payload FROM rhythms_deadlines AS d
                WHERE d.deployment = :deployment AND d.key = b.key),
            '{{}}'),
        {columns(Fire, "b", without=_COPIED)}
    FROM @batch AS b WHERE true ON CONFLICT DO NOTHING"""


class Misses(NamedTuple):
    """A row that stands for ticks with no signal of their own, from `first` up to `last`."""

    id: str
    first: Micros
    last: Micros
    # Whether `last` itself is one of them. If not, it is the tick that fired.
    inclusive: int
    outstanding: int


class _Amendment(NamedTuple):
    id: str
    ticks: int


class Signals(Table):
    __slots__ = ()

    def insert(self, fires: Sequence[Fire]) -> int:
        """Write the rows whose ids are new, and return how many were."""
        return self.link.run_batch(_INSERT, fires)

    def payload(self, signal_id: str) -> str:
        found: str = self.link.value(
            "SELECT payload FROM rhythms_signals WHERE id = :id", id=signal_id
        )
        return found

    def existing(self, ids: Iterable[str]) -> set[str]:
        """Those of `ids` that history has."""
        return set(
            self.link.values(
                "SELECT id FROM rhythms_signals WHERE id @in_texts(ids)", ids=listed(ids)
            )
        )

    def misses(self, rhythm_id: int | None, after: Micros) -> list[Misses]:
        """A rhythm's runs of misses that end after `after`, oldest first."""
        return self.link.rows(
            Misses,
            """SELECT id, missed_from, intended_at, CASE WHEN name IS NULL THEN 1 ELSE 0 END,
                missed_count - accounted
            FROM rhythms_signals
            WHERE rhythm_id = :rhythm_id AND intended_at > :after AND missed_count > accounted
            ORDER BY intended_at""",
            rhythm_id=rhythm_id,
            after=after,
        )

    def amend(self, ticks_by_id: dict[str, int]) -> None:
        """Take ticks out of runs of misses, now that something else accounts for them."""
        batch = [_Amendment(*each) for each in ticks_by_id.items()]
        self.link.run_batch(
            """UPDATE rhythms_signals SET accounted = accounted + b.ticks
            FROM @batch AS b WHERE rhythms_signals.id @is(b.id)""",
            batch,
        )
        self.link.run_batch(
            """DELETE FROM rhythms_signals WHERE id @among SELECT b.id FROM @batch AS b @end
            AND name IS NULL AND accounted >= missed_count""",
            batch,
        )

    def last_success(self, rhythm_id: int | None) -> Micros | None:
        """When the deliveries of one of the rhythm's signals last all succeeded."""
        found: Micros | None = self.link.value(
            """SELECT (SELECT max(ended_at) FROM rhythms_deliveries WHERE signal_id = s.id)
            FROM rhythms_signals AS s
            WHERE rhythm_id = :rhythm_id AND (
                SELECT min(CASE WHEN state = 'succeeded' THEN 1 ELSE 0 END)
                FROM rhythms_deliveries WHERE signal_id = s.id) = 1
            ORDER BY intended_at DESC LIMIT 1""",
            rhythm_id=rhythm_id,
        )
        return found
