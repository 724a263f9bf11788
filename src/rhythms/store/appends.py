"""Writes that only add rows, as one PostgreSQL statement that also announces them.

Such a statement needs no transaction around it, so it takes one round trip in place of six. It
cannot read first, so it checks what it assumes, and writes nothing if that does not hold.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

from rhythms.model.armed import Armed
from rhythms.model.routing import Posting
from rhythms.model.signal import Fire
from rhythms.store.connection import LARGEST_BATCH_BYTES, listed
from rhythms.store.deadlines import INSERT_DEADLINES
from rhythms.store.deliveries import INSERT_DELIVERIES
from rhythms.store.dialect import POSTGRESQL, render
from rhythms.store.signals import INSERT_SIGNALS
from rhythms.store.table import Table
from rhythms.store.wake import CHANNEL

# A write that shares its commit gives up waiting for a row after this time.
SHARED_LOCK_TIMEOUT = "20ms"


def _over(parameter: str, kind: type, sql: str) -> str:
    """`sql` with its `@batch` in that parameter, since a statement here may have two."""
    every_column = tuple(range(len(kind.__annotations__)))
    return render(POSTGRESQL, sql, kind, every_column).replace(":batch", f":{parameter}")


PATIENT = "true"
IMPATIENT = f"(SELECT set_config('lock_timeout', '{SHARED_LOCK_TIMEOUT}', true)) IS NOT NULL"
_ANNOUNCE = f"pg_notify('{CHANNEL}', :notice)"
_NO_CUE = """NOT EXISTS (SELECT 1 FROM rhythms_rhythms
    WHERE deployment = :deployment AND cue @in_texts(cues) AND cue IS NOT NULL)"""

# Routes that have no waits may be out of date in a transaction that keeps its first snapshot.
_TO_OUTBOX = """, noticed AS (INSERT INTO rhythms_outbox (deployment, topic, signal_id)
    SELECT :deployment, 'signal', value FROM @texts(awaitable) AS awaitable
    WHERE (value IN (SELECT id FROM new)) IS TRUE
        AND (:has_waits OR current_setting('transaction_isolation') <> 'read committed'))"""


@cache
def _signals(to_outbox: bool, *conditions: str) -> str:
    return f"""WITH assumed AS (SELECT 1 FROM rhythms_deployments
            WHERE name = :deployment AND routes = :routes AND {" AND ".join(conditions)}),
        new AS ({_over("fires", Fire, INSERT_SIGNALS)}
            WHERE EXISTS (SELECT 1 FROM assumed) ON CONFLICT DO NOTHING RETURNING id),
        posted AS ({_over("postings", Posting, INSERT_DELIVERIES)}
            WHERE (b.signal_id IN (SELECT id FROM new)) IS TRUE ON CONFLICT DO NOTHING)
        {_TO_OUTBOX if to_outbox else ""}
        SELECT 1, CASE WHEN :notice <> '' THEN {_ANNOUNCE} END FROM assumed"""


@cache
def _deadlines(condition: str) -> str:
    return f"""WITH new AS ({_over("deadlines", Armed, INSERT_DEADLINES)}
            WHERE {condition} ON CONFLICT DO NOTHING RETURNING 1)
        SELECT count(*), CASE WHEN :notice <> '' THEN {_ANNOUNCE} END FROM new"""


class Appends(Table):
    """Each sends `notice`, unless that is empty. One that is `shared` waits for no locked row."""

    __slots__ = ()

    def signals(
        self,
        fires: Sequence[Fire],
        postings: Sequence[Posting],
        *,
        awaitable: Sequence[str],
        has_waits: bool,
        routes_version: str,
        unless_cues: bool,
        notice: str,
        shared: bool,
    ) -> bool:
        """Add signals and their deliveries, and say whether the routes were of that version.

        With `unless_cues`, it also writes nothing if a rhythm takes one of them as its cue.
        Those whose ids are `awaitable` go to the outbox too, if any run may wait.
        """
        given: dict[str, Any] = {"fires": listed(map(tuple, fires))}
        given["postings"] = listed(map(tuple, postings))
        if len(given["fires"]) > LARGEST_BATCH_BYTES:
            return False
        conditions = [IMPATIENT if shared else PATIENT]
        if unless_cues:
            conditions.append(_NO_CUE)
            given["cues"] = listed({fire.name for fire in fires})
        if awaitable:
            given.update(awaitable=listed(awaitable), has_waits=has_waits)
        sql = _signals(bool(awaitable), *conditions)
        return bool(self.db.value(sql, routes=routes_version, notice=notice, **given))

    def deadlines(self, rows: Sequence[Armed], *, notice: str, shared: bool) -> bool:
        """Add the deadlines whose keys are free, and say whether all were."""
        deadlines = listed(map(tuple, rows))
        if len(deadlines) > LARGEST_BATCH_BYTES:
            return False
        sql = _deadlines(IMPATIENT if shared else PATIENT)
        added: int = self.db.value(sql, deadlines=deadlines, notice=notice)
        return added == len(rows)
