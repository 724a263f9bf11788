"""The sums behind the timeline, the calendar and the metrics. Each goes by an index."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rhythms.model.delivery import UNDONE
from rhythms.schedule.instants import Micros
from rhythms.store.connection import listed
from rhythms.store.delivery_conditions import INDEXED_STATE, OF_DEPLOYMENT, OF_SIGNAL
from rhythms.store.table import Table

# A partial index serves only a statement that repeats its condition.
_UNUSUAL = "(s.was_catchup = 1 OR s.name IS NULL)"
_IN_SPAN = "s.rhythm_id = :rhythm_id AND s.intended_at >= b.low AND s.intended_at < b.high"
# The states of a delivery that ended with neither success nor failure. They are in alphabetical
# order, and where a fire's deliveries differ, the first stands for the fire.


class Span(NamedTuple):
    """The time from `low` up to `high`."""

    low: Micros
    high: Micros


class Rows(NamedTuple):
    """How many rows of a rhythm's history lie in the span that starts at `low`."""

    low: Micros
    total: int
    latest: Micros


class Exceptions(NamedTuple):
    """Those of a span's rows that are not fires on time."""

    low: Micros
    total: int
    caught_up: int
    caught_up_at: Micros | None
    missed: int
    missed_from: Micros | None
    missed_until: Micros | None


class FailedFire(NamedTuple):
    rhythm_id: int
    intended_at: Micros


class UndoneFire(NamedTuple):
    """A fire with a delivery whose `state` is one of `UNDONE`."""

    rhythm_id: int
    intended_at: Micros
    was_catchup: int
    state: str


class Group(NamedTuple):
    """Fires of the span that starts at `low`. `state` is one of `UNDONE`, or None for the rest."""

    low: Micros
    state: str | None
    was_catchup: int
    total: int
    latest: Micros


class Sums(NamedTuple):
    """Rows that were written for one cause."""

    cause: str
    total: int
    caught_up: int
    missed: int
    coalesced: int


class Timing(NamedTuple):
    """A tick's fire, with what it takes to tell its jitter."""

    intended_at: Micros
    actual_at: Micros
    rhythm: str
    schedule: str
    policy: str


class Endings(NamedTuple):
    """How some deliveries ended, other than by failing, and the id that they reach down to."""

    lowest: int | None
    succeeded: int
    cancelled: int
    superseded: int
    skipped: int


class Declared(NamedTuple):
    id: int
    name: str
    state: str
    signal: str
    policy: str
    due_at: Micros | None
    last_fired_at: Micros | None


class _Named(NamedTuple):
    name: str
    id: int


def _newest_in(state: str) -> str:
    # It takes in every deployment, so that a limit on its rows is a limit on what is read.
    return f"""SELECT d.state, d.signal_id, d.created_at FROM rhythms_deliveries AS d
        WHERE d.state = '{state}' AND {INDEXED_STATE} ORDER BY d.state DESC, d.id DESC"""


class Statistics(Table):
    __slots__ = ()

    def ids(self, names: Iterable[str]) -> dict[str, int]:
        """The ids of those of the rhythms that exist."""
        return dict(
            self.db.rows(
                _Named,
                """SELECT name, id FROM rhythms_rhythms
                WHERE deployment = :deployment AND name IN @texts(names)""",
                names=listed(names),
            )
        )

    def instants(self, rhythm_id: int, span: Span, limit: int) -> list[Micros]:
        """The instants of a rhythm's first rows in a span."""
        return self.db.values(
            """SELECT intended_at FROM rhythms_signals
            WHERE rhythm_id = :rhythm_id AND intended_at >= :low AND intended_at < :high
            ORDER BY intended_at LIMIT :limit""",
            rhythm_id=rhythm_id,
            limit=limit,
            **span._asdict(),
        )

    def rows(self, rhythm_id: int, spans: Sequence[Span], most: int) -> list[Rows]:
        """A rhythm's rows in each span that has any, counted up to `most` from the index alone."""
        found = self.db.rows(
            Rows,
            f"""SELECT b.low,
                (SELECT count(*) FROM (
                    SELECT 1 FROM rhythms_signals AS s WHERE {_IN_SPAN} LIMIT :most) AS counted),
                (SELECT max(s.intended_at) FROM rhythms_signals AS s WHERE {_IN_SPAN})
            FROM @batch AS b""",
            spans,
            rhythm_id=rhythm_id,
            most=most,
        )
        return [each for each in found if each.total]

    def exceptions(self, rhythm_id: int, spans: Sequence[Span]) -> list[Exceptions]:
        """A rhythm's catch-ups, misses and shifts in each span that has any."""
        misses = "s.coalesced = 0 AND s.missed_count > s.accounted"
        return self.db.rows(
            Exceptions,
            f"""SELECT b.low, count(*), count(s.name),
                max(CASE WHEN s.name IS NOT NULL THEN s.intended_at END),
                CAST(sum(CASE WHEN {misses} THEN s.missed_count - s.accounted ELSE 0 END)
                    AS bigint),
                min(CASE WHEN {misses} THEN s.missed_from END),
                max(CASE WHEN {misses} THEN
                    s.intended_at - CASE WHEN s.name IS NULL THEN 0 ELSE 1 END END)
            FROM @batch AS b CROSS JOIN rhythms_signals AS s
            WHERE {_IN_SPAN} AND {_UNUSUAL} GROUP BY b.low""",
            spans,
            rhythm_id=rhythm_id,
        )

    def failed_fires(self, lanes: Iterable[str], since: Micros) -> list[FailedFire]:
        """The fires in rhythms' `lanes` with a delivery that has failed since an instant."""
        return self.db.rows(
            FailedFire,
            f"""SELECT s.rhythm_id, s.intended_at
            FROM rhythms_deliveries AS d CROSS JOIN rhythms_signals AS s
            WHERE d.state = 'failed' AND {INDEXED_STATE} AND {OF_DEPLOYMENT}
                AND d.ended_at >= :since AND d.lane || '' IN @texts(lanes)
                AND s.id = d.signal_id
            GROUP BY s.id, s.rhythm_id, s.intended_at""",
            lanes=listed(lanes),
            since=since,
        )

    def undone_fires(self, rhythm_ids: Iterable[int], span: Span, limit: int) -> list[UndoneFire]:
        """The rhythms' fires in a span, among the newest `limit` deliveries of each of `UNDONE`."""
        newest = " UNION ALL ".join(
            f"SELECT * FROM ({_newest_in(state)} LIMIT :limit) AS {state}" for state in UNDONE
        )
        return self.db.rows(
            UndoneFire,
            f"""SELECT s.rhythm_id, s.intended_at, s.was_catchup, min(d.state)
            FROM ({newest}) AS d CROSS JOIN rhythms_signals AS s
            WHERE d.created_at >= :low AND s.id @is(d.signal_id)
                AND s.rhythm_id + 0 @in_integers(ids)
                AND s.intended_at >= :low AND s.intended_at < :high
            GROUP BY s.id, s.rhythm_id, s.intended_at, s.was_catchup""",
            ids=listed(rhythm_ids),
            limit=limit,
            **span._asdict(),
        )

    def unlisted_until(self, limit: int) -> Micros | None:
        """The latest fire that `undone_fires` leaves out for its `limit`, if it leaves any out."""
        first_left_out = " UNION ALL ".join(
            f"SELECT * FROM ({_newest_in(state)} LIMIT 1 OFFSET :limit) AS {state}"
            for state in UNDONE
        )
        found: Micros | None = self.db.value(
            f"SELECT max(created_at) FROM ({first_left_out}) AS d", limit=limit
        )
        return found

    def latest_fires(self, rhythm_id: int, spans: Sequence[Span], most: int) -> list[Group]:
        """The fires among a rhythm's latest `most` rows in each span, by what became of them."""
        return self.db.rows(
            Group,
            f"""SELECT low, state, was_catchup, count(*), max(intended_at) FROM (
                SELECT b.low, s.intended_at, s.was_catchup, (
                    SELECT min(d.state || '') FROM rhythms_deliveries AS d
                    WHERE {OF_SIGNAL} AND d.state || '' IN {UNDONE}) AS state
                FROM @batch AS b CROSS JOIN rhythms_signals AS s
                WHERE s.rhythm_id = :rhythm_id AND s.name IS NOT NULL AND s.intended_at < b.high
                    AND s.intended_at >= coalesce((
                        SELECT s.intended_at FROM rhythms_signals AS s WHERE {_IN_SPAN}
                        ORDER BY s.intended_at DESC LIMIT 1 OFFSET :most - 1), b.low)
            ) AS fires GROUP BY low, state, was_catchup""",
            spans,
            rhythm_id=rhythm_id,
            most=most,
        )

    def sums(self, span: Span) -> list[Sums]:
        """The rows that were written in a span. One cause may have several sums."""
        # Nearly all are ticks on time, and leaving those out of the grouping halves the work.
        rows = """rhythms_signals
            WHERE deployment = :deployment AND actual_at >= :low AND actual_at < :high"""
        everything, *unusual = sorted(
            self.db.rows(
                Sums,
                f"""SELECT '', count(*), 0, 0, 0 FROM {rows}
                UNION ALL SELECT cause, count(*), count(CASE WHEN was_catchup = 1 THEN name END),
                    CAST(sum((missed_count - accounted) * (1 - coalesced)) AS bigint),
                    CAST(sum((missed_count - accounted) * coalesced) AS bigint)
                FROM {rows} AND (cause <> 'tick' OR was_catchup = 1)
                GROUP BY cause""",
                **span._asdict(),
            )
        )
        on_time = everything.total - sum(each.total for each in unusual)
        return [Sums("tick", on_time, 0, 0, 0), *unusual]

    def timings(self, since: Micros, limit: int) -> list[Timing]:
        """The latest ticks that have been fired since an instant."""
        return self.db.rows(
            Timing,
            """SELECT s.intended_at, s.actual_at, r.name, CAST(r.schedule AS text),
                CAST(r.policy AS text)
            FROM (
                SELECT intended_at, actual_at, rhythm_id FROM rhythms_signals
                WHERE deployment = :deployment AND actual_at >= :since AND cause = 'tick'
                ORDER BY actual_at DESC LIMIT :limit
            ) AS s CROSS JOIN rhythms_rhythms AS r WHERE r.id = s.rhythm_id""",
            since=since,
            limit=limit,
        )

    def endings(self, receptor_id: int, since: Micros, before: int, limit: int) -> Endings:
        """Of a receptor's ended deliveries from the id `before` down, those that ended `since`."""
        counts = ", ".join(
            f"count(*) FILTER (WHERE state = '{state}')" for state in Endings._fields[1:]
        )
        (found,) = self.db.rows(
            Endings,
            f"""SELECT min(id), {counts} FROM (
                SELECT id, ended_at, state FROM rhythms_deliveries
                WHERE receptor_id = :receptor_id AND ended_at IS NOT NULL AND id < :before
                ORDER BY receptor_id DESC, id DESC LIMIT :limit
            ) AS latest WHERE ended_at >= :since""",
            receptor_id=receptor_id,
            since=since,
            before=before,
            limit=limit,
        )
        return found

    def failures_since(self, since: Micros) -> int:
        found: int = self.db.value(
            f"""SELECT count(*) FROM rhythms_deliveries AS d
            WHERE d.state = 'failed' AND {INDEXED_STATE} AND {OF_DEPLOYMENT}
                AND d.ended_at >= :since""",
            since=since,
        )
        return found

    def declared(self, limit: int) -> list[Declared]:
        """The first of the rhythms that have a template, in order of origin and name."""
        return self.db.rows(
            Declared,
            """SELECT id, name, state, CAST(signal AS text), CAST(policy AS text), due_at,
                last_fired_at
            FROM rhythms_rhythms
            WHERE deployment = :deployment AND origin IS NOT NULL AND state <> 'retired'
            ORDER BY origin, name LIMIT :limit""",
            limit=limit,
        )
