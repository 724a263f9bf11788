"""The statements that move a retired receptor's deliveries to its new name, or hold them."""

from collections.abc import Iterable, Sequence
from enum import Enum
from typing import NamedTuple

from rhythms.store.connection import listed
from rhythms.store.delivery_conditions import INDEXED_STATE, OF_DEPLOYMENT
from rhythms.store.table import Table

_DUE = "d.receptor_id = :receptor_id AND d.due_at IS NOT NULL"
_ENDED = "d.receptor_id = :receptor_id AND d.ended_at IS NOT NULL"


def _in_state(state: str) -> str:
    return f"d.state = '{state}' AND {INDEXED_STATE} AND d.receptor_id + 0 = :receptor_id"


# A signal that went to both names before they were linked stays with each.
_NEW_TO_TARGET = """(SELECT 1 FROM rhythms_deliveries AS other
    WHERE other.created_at = d.created_at AND other.signal_id = d.signal_id
        AND other.receptor_id + 0 = :target_id) IS NULL"""

_IDLE = (_DUE, _in_state("queued"), _in_state("held"))


_UNFIT = f"d.state = 'held' AND {INDEXED_STATE} AND d.flag = 'unfit'"
_HOLD = """held_state = CASE WHEN state = 'queued' THEN 'waiting' ELSE state END,
    held_due_at = coalesce(due_at, :now), held_reason = :reason, state = 'held', due_at = NULL"""


class HeldCount(NamedTuple):
    receptor: str
    deliveries: int
    # Why one of them does not fit the code, if that is why they are held.
    misfit: str | None


class Scope(Enum):
    """Which of a receptor's deliveries move."""

    UNSTARTED = tuple(f"{each} AND d.started_at IS NULL" for each in _IDLE)
    # Those that are open and not running.
    IDLE = _IDLE
    # Those that are running go first, so that nothing starts beside them under the new name.
    ALL = (_in_state("running"), *_IDLE, _ENDED)


_OPEN_IN_SCOPE = {
    Scope.UNSTARTED: "d.started_at IS NULL",
    Scope.IDLE: "d.state <> 'running'",
    Scope.ALL: "true",
}


class Handover(Table):
    """Each statement takes about `limit` deliveries at most, and needs the receptors' locks."""

    __slots__ = ()

    def receptors_in_state(self, state: str) -> set[int]:
        """The receptors that have any delivery that is queued, running or held, as asked."""
        return set(
            self.db.values(
                f"""SELECT DISTINCT d.receptor_id FROM rhythms_deliveries AS d
                WHERE d.state = :state AND {INDEXED_STATE} AND {OF_DEPLOYMENT}""",
                state=state,
            )
        )

    def renamed_with_history(self) -> set[int]:
        """The receptors whose rename was stated, and that still have deliveries that ended."""
        return set(
            self.db.values(
                """SELECT id FROM rhythms_receptors AS r
                WHERE deployment = :deployment AND rename_stated = 1
                    AND (SELECT 1 FROM rhythms_deliveries
                        WHERE receptor_id = r.id AND ended_at IS NOT NULL LIMIT 1) = 1"""
            )
        )

    def count_held(self) -> list[HeldCount]:
        """How many deliveries each receptor has held, with those that do not fit it apart."""
        return self.db.rows(
            HeldCount,
            f"""SELECT (SELECT name FROM rhythms_receptors WHERE id = d.receptor_id), count(*),
                max(CASE WHEN d.flag = 'unfit' THEN d.held_reason END)
            FROM rhythms_deliveries AS d
            WHERE d.state = 'held' AND {INDEXED_STATE} AND {OF_DEPLOYMENT}
            GROUP BY d.receptor_id, d.flag ORDER BY 1, 2""",
        )

    def receptors_with_unfit(self) -> list[int]:
        return self.db.values(
            f"""SELECT DISTINCT d.receptor_id FROM rhythms_deliveries AS d
            WHERE {_UNFIT} AND {OF_DEPLOYMENT}"""
        )

    def forget_misfits(self, receptor_ids: Iterable[int]) -> None:
        """Let `release` take the receptors' deliveries that were held because they did not fit."""
        self.db.run(
            f"""UPDATE rhythms_deliveries AS d SET flag = NULL
            WHERE {_UNFIT} AND d.receptor_id + 0 @in_integers(ids)""",
            ids=listed(receptor_ids),
        )

    def move(
        self,
        receptor_id: int,
        target_id: int,
        scope: Scope,
        renamed_lane: tuple[str, str] | None,
        limit: int,
    ) -> bool:
        """Give deliveries to the target, and say whether there were any.

        A lane moves whole, even past the limit. Split, it could run under both names at once.
        """
        conditions = [f"{each} AND {_NEW_TO_TARGET}" for each in scope.value]
        ids = self._find(conditions, limit, receptor_id=receptor_id, target_id=target_id)
        if not ids:
            return False
        in_same_lanes = self.db.values(
            f"""SELECT d.id FROM rhythms_deliveries AS d
            WHERE d.lane @among SELECT DISTINCT lane FROM rhythms_deliveries
                    WHERE id @in_integers(ids) @end
                AND d.receptor_id = :receptor_id AND d.lane IS NOT NULL AND d.ended_at IS NULL
                AND {_OPEN_IN_SCOPE[scope]} AND {_NEW_TO_TARGET}""",
            ids=listed(ids),
            receptor_id=receptor_id,
            target_id=target_id,
        )
        old_lane, new_lane = renamed_lane or ("", "")
        # One that was queued finds its place in the target's lane when it is next claimed.
        self._update(
            sorted({*ids, *in_same_lanes}),
            """receptor_id = :target_id,
            lane = CASE WHEN lane = :old_lane THEN :new_lane ELSE lane END,
            due_at = CASE WHEN state = 'queued' THEN :now ELSE due_at END,
            state = CASE WHEN state = 'queued' THEN 'waiting' ELSE state END""",
            target_id=target_id,
            old_lane=old_lane,
            new_lane=new_lane,
        )
        return True

    def hold(self, receptor_id: int, reason: str, limit: int) -> list[int]:
        """Hold the open deliveries that are not running, and return their ids."""
        ids = self._find([_DUE, _in_state("queued")], limit, receptor_id=receptor_id)
        self._update(ids, _HOLD, reason=reason)
        return ids

    def hold_unfit(self, ids: Sequence[int], reason: str) -> None:
        """Hold deliveries until the code changes."""
        self._update(ids, f"{_HOLD}, flag = 'unfit'", reason=reason)

    def release(self, receptor_id: int, limit: int) -> list[int]:
        """Put held deliveries back as they were, and return their ids."""
        held = f"{_in_state('held')} AND d.flag IS NULL"
        ids = self._find([held], limit, receptor_id=receptor_id)
        self._update(
            ids,
            """state = held_state, due_at = held_due_at,
            held_state = NULL, held_due_at = NULL, held_reason = NULL""",
        )
        return ids

    def _find(self, conditions: Sequence[str], limit: int, **parameters: object) -> list[int]:
        # Each condition has an index of its own, which one statement with OR would not use.
        ids: list[int] = []
        for condition in conditions:
            ids += self.db.values(
                f"SELECT d.id FROM rhythms_deliveries AS d WHERE {condition} LIMIT :limit",
                limit=limit - len(ids),
                **parameters,
            )
        return ids

    def _update(self, ids: Sequence[int], assignments: str, **parameters: object) -> None:
        if ids:
            self.db.run(
                f"UPDATE rhythms_deliveries SET {assignments} WHERE id @in_integers(ids)",
                ids=listed(ids),
                **parameters,
            )
