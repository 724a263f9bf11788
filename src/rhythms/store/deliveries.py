"""The table of deliveries, as the engine works through it."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from rhythms.model.admission import Lane
from rhythms.model.delivery import Claim, Settlement
from rhythms.model.routing import Posting
from rhythms.model.signal import YIELDED
from rhythms.store.connection import listed
from rhythms.store.table import Table, assignments

# A batch of claims holds no more than this of each payload.
INLINE_PAYLOAD_BYTES = 16_384

# The index by state serves only a statement that repeats its condition.
INDEXED_STATE = "d.state || '' NOT IN ('waiting', 'succeeded')"
RECEPTORS = "SELECT id FROM rhythms_receptors WHERE deployment = :deployment"
# Adding zero keeps a condition from choosing the index.
OF_DEPLOYMENT = f"d.receptor_id + 0 IN ({RECEPTORS})"
# The deliveries of the signal `s`, written so that they can be found only from it.
OF_SIGNAL = "d.created_at @is(s.actual_at) AND d.signal_id = s.id || ''"

_ORPHANED = f"""d.state = 'running' AND {INDEXED_STATE} AND {OF_DEPLOYMENT}
    AND d.worker_id NOT IN (
        SELECT id FROM rhythms_workers WHERE deployment = :deployment AND ended = 0)"""

_LANE_OF_SIGNAL = """(SELECT
    coalesce('r:' || rhythm, CASE WHEN cause = 'deadline' THEN 'd:' || key END)
    FROM rhythms_signals WHERE id = d.signal_id)"""

_CLAIMS = f"""SELECT d.receptor_id, d.due_at, d.id, d.lane, d.overlap,
        coalesce((SELECT 1 FROM rhythms_deliveries AS o WHERE o.lane = d.lane
            AND o.receptor_id = d.receptor_id AND o.ended_at IS NULL AND o.id <> d.id LIMIT 1), 0),
        d.state, d.started_at, d.idle, d.attempts, d.failures, d.crashes, d.signal_id, s.name,
        CASE WHEN @size(s.payload) <= {INLINE_PAYLOAD_BYTES} THEN CAST(s.payload AS text) END,
        s.intended_at, s.actual_at, s.rhythm, s.key, s.was_catchup, s.missed_count,
        CASE WHEN s.coalesced = 1 THEN s.missed_from END, s.cause, s.depth"""


def of_signals(condition: str) -> str:
    """The condition that a delivery's signal `s` meets `condition`."""
    return f"""id @among SELECT d.id FROM rhythms_signals AS s CROSS JOIN rhythms_deliveries AS d
        WHERE {condition} AND {OF_SIGNAL} @end"""


def _first(state: str, ending: str = "ORDER BY id") -> str:
    return f"""(SELECT id FROM rhythms_deliveries WHERE lane = b.lane
        AND receptor_id = b.receptor_id AND state = '{state}' AND ended_at IS NULL
        AND overlap <> '{YIELDED}' {ending} LIMIT 1)"""


def _last_droppable(state: str) -> str:
    # No index knows the policy, so a long queue is searched only for a claim that needs it.
    found = _first(state, "AND overlap = 'latest' AND started_at IS NULL ORDER BY id DESC")
    return f"CASE WHEN b.latest = 1 THEN {found} END"


_LANES = f"""SELECT b.lane, {_first("running")}, {_first("retrying")},
    {_first("waiting")}, {_first("queued")},
    {_last_droppable("waiting")}, {_last_droppable("queued")} FROM @batch AS b"""


class _Receptor(NamedTuple):
    receptor_id: int


class _Question(NamedTuple):
    receptor_id: int
    lane: str | None
    latest: int


class LaneOf(NamedTuple):
    """One receptor's lane."""

    receptor_id: int
    lane: str


class Lease(NamedTuple):
    """The token under which a delivery was claimed."""

    id: int
    lease: int | None


class Revoked(NamedTuple):
    """A delivery that its holder should give up: it is `cancelled`, or else no longer theirs."""

    id: int
    lease: int
    cancelled: int


class Open(NamedTuple):
    """A delivery as cancelling and retrying by hand see it."""

    id: int
    receptor_id: int
    lane: str | None
    state: str


class _Progress(NamedTuple):
    id: int
    lease: int
    progress: str | None


class _Drop(NamedTuple):
    id: int
    state: str


class Deliveries(Table):
    __slots__ = ()

    def post(self, postings: Sequence[Posting], *, all_new: bool) -> int:
        """Add the deliveries of the signals that this transaction has just written."""
        only_ours = """WHERE (SELECT actual_at FROM rhythms_signals WHERE id = b.signal_id) = :now
            ON CONFLICT DO NOTHING"""
        return self.db.run_batch(
            f"""INSERT INTO rhythms_deliveries
                (signal_id, receptor_id, lane, overlap, state, created_at, due_at)
            SELECT b.signal_id, b.receptor_id, b.lane, b.overlap, 'waiting', :now, :now
            FROM @batch AS b {"" if all_new else only_ours}""",
            postings,
        )

    def due(self, limits: Mapping[int, int]) -> dict[int, list[Claim]]:
        """By receptor, its due deliveries up to its limit, the longest due first."""
        found: dict[int, list[Claim]] = {}
        # SQLite takes no limit from a row, so receptors with the same one share a statement.
        for limit in set(limits.values()):
            claims = self.db.rows(
                Claim,
                f"""{_CLAIMS} FROM @batch AS b
                    CROSS JOIN rhythms_deliveries AS d CROSS JOIN rhythms_signals AS s
                WHERE s.id @is(d.signal_id) AND d.id @among SELECT id FROM rhythms_deliveries
                    WHERE receptor_id = b.receptor_id AND due_at <= :now
                    ORDER BY due_at, id LIMIT :limit @end""",
                [_Receptor(each) for each, wanted in limits.items() if wanted == limit],
                limit=limit,
            )
            claims.sort()
            for receptor_id, its in groupby(claims, itemgetter(0)):
                found[receptor_id] = list(its)
        return found

    def lanes(self, receptor_id: int, claims: Sequence[Claim]) -> dict[str, Lane]:
        """The lanes of `claims`, by name."""
        latest = {claim.lane for claim in claims if claim.overlap == "latest"}
        names = {claim.lane for claim in claims}
        asked = [_Question(receptor_id, name, int(name in latest)) for name in names]
        found = self.db.rows(Lane, _LANES, asked)
        return {lane.name: lane for lane in found}

    def count_running(self, receptor_id: int) -> int:
        found: int = self.db.value(
            f"""SELECT count(*) FROM rhythms_deliveries AS d
            WHERE d.state = 'running' AND {INDEXED_STATE} AND d.receptor_id + 0 = :receptor_id""",
            receptor_id=receptor_id,
        )
        return found

    def lease(self, ids: Sequence[int], worker_id: int, lease: int) -> None:
        if ids:
            self.db.run(
                """UPDATE rhythms_deliveries SET state = 'running', due_at = NULL,
                    started_at = coalesce(started_at, :now), worker_id = :worker_id, lease = :lease
                WHERE id @in_integers(ids)""",
                ids=listed(ids),
                worker_id=worker_id,
                lease=lease,
            )

    def queue(self, ids: Sequence[int]) -> None:
        """Put deliveries behind their lanes' others, where claiming no longer meets them."""
        if ids:
            self.db.run(
                """UPDATE rhythms_deliveries SET state = 'queued', due_at = NULL
                WHERE id @in_integers(ids)""",
                ids=listed(ids),
            )

    def drop(self, states: Iterable[tuple[int, str]]) -> None:
        """End deliveries that are not running."""
        self.db.run_batch(
            """UPDATE rhythms_deliveries SET state = b.state, due_at = NULL,
                ended_at = coalesce(ended_at, :now),
                held_reason = NULL, held_state = NULL, held_due_at = NULL
            FROM @batch AS b WHERE rhythms_deliveries.id @is(b.id)""",
            [_Drop(*each) for each in states],
        )

    def wake_next(self, lanes: Iterable[LaneOf]) -> None:
        """Make the first queued delivery of each lane due."""
        if self.db.value(
            f"""SELECT 1 FROM rhythms_deliveries AS d
            WHERE d.state = 'queued' AND {INDEXED_STATE} ORDER BY d.state, d.id LIMIT 1"""
        ):
            self.db.run_batch(
                f"""UPDATE rhythms_deliveries SET state = 'waiting', due_at = :now
                WHERE id @among SELECT {_first("queued")} FROM @batch AS b @end""",
                list(set(lanes)),
            )

    def yield_turn(self, lease: Lease) -> LaneOf | None:
        """Have a running delivery hold no other back from now on, and return its lane."""
        ours = "id = :id AND lease = :lease AND lane IS NOT NULL AND overlap <> 'allow'"
        self.db.run(
            f"UPDATE rhythms_deliveries SET overlap = '{YIELDED}' WHERE {ours}", **lease._asdict()
        )
        return self.db.row(
            LaneOf,
            f"SELECT receptor_id, lane FROM rhythms_deliveries WHERE {ours}",
            **lease._asdict(),
        )

    def lanes_of_moved(self, receptor_id: int, ids: Iterable[int]) -> list[LaneOf]:
        """The lanes of those deliveries that a rename has given to another receptor."""
        return self.db.rows(
            LaneOf,
            """SELECT receptor_id, lane FROM rhythms_deliveries
            WHERE id @in_integers(ids) AND receptor_id + 0 <> :receptor_id AND lane IS NOT NULL""",
            ids=listed(ids),
            receptor_id=receptor_id,
        )

    def revoked(self, leases: Sequence[Lease]) -> dict[Lease, bool]:
        """Those of `leases` that no longer stand, and for each whether it is only cancelled."""
        found = self.db.rows(
            Revoked,
            """SELECT b.id, b.lease, CASE WHEN d.lease = b.lease THEN 1 ELSE 0 END
            FROM @batch AS b LEFT JOIN rhythms_deliveries AS d ON d.id @is(b.id)
            WHERE d.lease IS NULL OR d.lease <> b.lease OR d.flag = 'cancelled'""",
            leases,
        )
        return {Lease(each.id, each.lease): bool(each.cancelled) for each in found}

    def settle(self, settlements: Sequence[Settlement]) -> None:
        self.db.run_batch(
            f"""UPDATE rhythms_deliveries SET {assignments(Settlement, without="id")},
                lease = NULL, flag = NULL, progress = NULL
            FROM @batch AS b WHERE rhythms_deliveries.id @is(b.id)""",
            settlements,
        )

    def flag(self, ids: Iterable[int], flag: str) -> None:
        """Mark running deliveries as stuck or cancelled. Cancelled is final."""
        self.db.run(
            """UPDATE rhythms_deliveries SET flag = :flag
            WHERE id @in_integers(ids) AND lease IS NOT NULL
                AND coalesce(flag, '') <> 'cancelled'""",
            ids=listed(ids),
            flag=flag,
        )

    def clear_stuck(self, ids: Sequence[int]) -> None:
        if ids:
            self.db.run(
                """UPDATE rhythms_deliveries SET flag = NULL
                WHERE id @in_integers(ids) AND flag = 'stuck'""",
                ids=listed(ids),
            )

    def set_progress(self, reports: Iterable[tuple[int, int, str | None]]) -> None:
        """Store how far running deliveries have come, given the id and the lease of each."""
        self.db.run_batch(
            """UPDATE rhythms_deliveries SET progress = b.progress FROM @batch AS b
            WHERE rhythms_deliveries.id @is(b.id) AND rhythms_deliveries.lease = b.lease""",
            [_Progress(*each) for each in reports],
        )

    def receptors_with_orphans(self) -> list[int]:
        """The receptors with running deliveries whose worker has ended."""
        return self.db.values(
            f"SELECT DISTINCT d.receptor_id FROM rhythms_deliveries AS d WHERE {_ORPHANED}"
        )

    def orphans(self, receptor_id: int) -> list[Claim]:
        return self.db.rows(
            Claim,
            f"""{_CLAIMS} FROM rhythms_deliveries AS d CROSS JOIN rhythms_signals AS s
            WHERE s.id @is(d.signal_id) AND d.receptor_id + 0 = :receptor_id AND {_ORPHANED}""",
            receptor_id=receptor_id,
        )

    def cancelled_while_running(self, ids: Iterable[int]) -> set[int]:
        return set(
            self.db.values(
                """SELECT id FROM rhythms_deliveries
                WHERE id @in_integers(ids) AND flag = 'cancelled'""",
                ids=listed(ids),
            )
        )

    def get(self, delivery_id: int) -> list[Open]:
        return self.db.rows(
            Open,
            f"""SELECT id, receptor_id, lane, state FROM rhythms_deliveries AS d
            WHERE id = :id AND {OF_DEPLOYMENT}""",
            id=delivery_id,
        )

    def open_in(self, lanes: Iterable[str]) -> list[Open]:
        """The open deliveries of rhythms or deadlines, to any receptor."""
        # A receptor with one turn has all its deliveries in one lane, so those go by their signal.
        return self.db.rows(
            Open,
            f"""SELECT id, receptor_id, lane, state FROM rhythms_deliveries AS d
            WHERE lane @in_texts(lanes) AND lane IS NOT NULL AND ended_at IS NULL
                AND {OF_DEPLOYMENT}
            UNION SELECT id, receptor_id, lane, state FROM rhythms_deliveries AS d
            WHERE lane @among SELECT lane FROM rhythms_receptors
                    WHERE deployment = :deployment AND lane IS NOT NULL @end
                AND lane IS NOT NULL AND ended_at IS NULL AND {OF_DEPLOYMENT}
                AND {_LANE_OF_SIGNAL} @in_texts(lanes)""",
            lanes=listed(lanes),
        )

    def open_of(self, receptor_id: int) -> list[Open]:
        """A receptor's deliveries that are open and not running."""
        return self.db.rows(
            Open,
            f"""SELECT id, receptor_id, lane, state FROM rhythms_deliveries
            WHERE receptor_id = :receptor_id AND due_at IS NOT NULL
            UNION ALL SELECT id, receptor_id, lane, state FROM rhythms_deliveries AS d
            WHERE d.state IN ('queued', 'held') AND {INDEXED_STATE}
                AND receptor_id + 0 = :receptor_id""",
            receptor_id=receptor_id,
        )

    def reopen(self, delivery_id: int) -> None:
        """Make a delivery due now with all its retries, and safe from being dropped."""
        self.db.run(
            """UPDATE rhythms_deliveries SET state = 'waiting', due_at = :now, ended_at = NULL,
                failures = 0, crashes = 0,
                idle = CASE WHEN started_at IS NOT NULL AND ended_at < :now
                    THEN coalesce(idle, 0) + (:now - ended_at) ELSE idle END,
                overlap = CASE WHEN overlap = 'allow' THEN 'allow' ELSE 'queue' END
            WHERE id = :id""",
            id=delivery_id,
        )
