"""A long history, made quickly by copying one fire and its deliveries in SQL."""

from rhythms.model.clock import SECOND
from tests.support.sql import execute


def copy_last_fire(url, deployment, times, *, state="succeeded", age=0):
    """Repeat a deployment's latest signal once a second into the past, from `age` before it."""
    numbers = f"""(WITH RECURSIVE n (i) AS (SELECT CAST(1 AS bigint)
        UNION ALL SELECT i + 1 FROM n WHERE i < {times}) SELECT i FROM n) AS n"""
    ((signal,),) = execute(
        url,
        f"""SELECT id FROM rhythms_signals WHERE deployment = '{deployment}'
        ORDER BY actual_at DESC, sequence DESC LIMIT 1""",
    )
    earlier = f"- {age} - ({times + 1} - i) * {SECOND}"
    copy_id = f"'{signal}-{state}-{age}-' || i"
    execute(
        url,
        f"""INSERT INTO rhythms_signals (id, deployment, intended_at, actual_at, rhythm_id,
            was_catchup, missed_count, accounted, coalesced, depth, cause, name, rhythm, payload)
        SELECT {copy_id}, deployment, intended_at {earlier}, actual_at {earlier}, rhythm_id,
            0, 0, 0, 0, 0, cause, name, rhythm, payload
        FROM rhythms_signals CROSS JOIN {numbers} WHERE id = '{signal}'""",
    )
    due_at, ended_at = f"created_at {earlier}", "NULL"
    if state not in ("waiting", "retrying", "sleeping"):
        due_at, ended_at = "NULL", "NULL" if state in ("queued", "running", "held") else due_at
    execute(
        url,
        f"""INSERT INTO rhythms_deliveries
            (receptor_id, signal_id, created_at, due_at, ended_at, state, overlap, lane)
        SELECT receptor_id, {copy_id}, created_at {earlier}, {due_at}, {ended_at}, '{state}',
            overlap, lane
        FROM rhythms_deliveries CROSS JOIN {numbers} WHERE signal_id = '{signal}'""",
    )
