"""Applies limits and rates to the deliveries that overlap would let start."""

import json
from collections import Counter, deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from rhythms.model.admission import Admission
from rhythms.model.delivery import Partition
from rhythms.model.fairness import Candidates, RoundRobin, full
from rhythms.model.receptor import ReceptorRow
from rhythms.model.routing import Routes
from rhythms.model.throttling import Bucket, decode_throttles, shared_names
from rhythms.ops.workers import serving_workers
from rhythms.schedule import Micros
from rhythms.store.permits import Grant, Window
from rhythms.store.receptors import Backlog, LockedReceptor
from rhythms.store.transaction import Transaction

# A partition of up to this many deliveries that waits for its own rate is put off until then.
# Otherwise each claim would read past every one of a great many such partitions.
LONGEST_DEFERRED = 16


class Limited(NamedTuple):
    """A receptor that has limits, and what this claim has found for it so far."""

    receptor: LockedReceptor
    admission: Admission
    room: int
    # The partitions that were read, and for each whether it has more than was read.
    partitions: Mapping[Partition, bool]


class Usage:
    """How much of some buckets is in use."""

    def __init__(self, tx: Transaction, buckets: Iterable[Bucket]) -> None:
        wanted = set(buckets)
        rates = [each.name for each in wanted if each.throttle.period]
        self.windows = {each.bucket: each for each in tx.permits.windows(rates)}
        self.used = Counter({name: _in_use(each) for name, each in self.windows.items()})
        if len(rates) == len(wanted) or not (running := tx.permits.running()):
            return
        routes = tx.deployments.routes()
        for each in running:
            throttles = decode_throttles(each.concurrency, each.limits)
            for bucket in routes.buckets(each.receptor, throttles, each.partition_key):
                if not bucket.throttle.period:
                    self.used[bucket.name] += each.attempts

    def full(self, buckets: Iterable[Bucket]) -> list[Bucket]:
        """Those of `buckets` that have no room."""
        return full(buckets, self.used)


def throttle(
    tx: Transaction,
    limited: Sequence[Limited],
    backlogs: Sequence[Backlog],
    round_robin: RoundRobin,
) -> list[Candidates]:
    """Cut each admission's `start` down to what its limits allow, and record the permits.

    `backlogs` are those of the whole deployment that are due. The receptors are locked, which
    guards their own limits, and the shared ones are locked here.
    """
    shared = shared_names(t for each in limited for t in each.receptor.throttles)
    busy = shared - tx.permits.lock_shared(shared)
    ours, routes = [], tx.deployments.routes()
    for each in limited:
        each.admission.contended = bool(busy & shared_names(each.receptor.throttles))
        ours += [] if each.admission.contended else _candidates(each, routes)
    rooms = {each.receptor.id: each.room for each in limited}
    theirs = _reservations(tx, shared, [b for b in backlogs if b.receptor_id not in rooms])
    rooms |= {each.partition.receptor_id: 1 for each in theirs}

    usage = Usage(tx, (bucket for each in (*ours, *theirs) for bucket in each.buckets))
    round_robin.choose([*ours, *theirs], usage.used, rooms)
    frees_at = _grant_permits(tx, ours, usage.windows)

    chosen = {delivery for each in ours for delivery in each.chosen}
    for each in limited:
        admission = each.admission
        admission.start = [claim for claim in admission.start if claim.id in chosen]
        own = [found for found in ours if found.partition.receptor_id == each.receptor.id]
        _wait_for_rates(tx, admission, own, frees_at)
    return ours


def is_throttled(tx: Transaction, receptor: ReceptorRow) -> bool:
    """Whether a limit is full for the first of each of the receptor's backlogs that is due."""
    if not receptor.throttles:
        return False
    routes = tx.deployments.routes()
    buckets = [
        routes.buckets(receptor.name, receptor.throttles, each.partition_key)
        for each in tx.receptors.backlogs()
        if each.receptor_id == receptor.id and each.due_at <= tx.now
    ]
    usage = Usage(tx, (bucket for each in buckets for bucket in each))
    return all(usage.full(each) for each in buckets)


def _candidates(limited: Limited, routes: Routes) -> list[Candidates]:
    name, throttles = limited.receptor.name, limited.receptor.throttles
    found = {
        partition: Candidates(
            partition, routes.buckets(name, throttles, partition.key), deque(), more
        )
        for partition, more in limited.partitions.items()
    }
    for claim in limited.admission.start:
        found[claim.partition].waiting.append((claim.due_at or 0, claim.id))
    return list(found.values())


def _reservations(
    tx: Transaction, shared: Collection[str], backlogs: Sequence[Backlog]
) -> list[Candidates]:
    """The first delivery of each other receptor that shares a limit and has a host.

    Room is left for it when it is next in order. Otherwise a busy process would never let go of a
    limit that it shares with a receptor on another machine.
    """
    if not shared or not backlogs:
        return []
    rows = tx.receptors.get({each.receptor_id for each in backlogs})
    sharing = {row.id: row for row in rows if shared_names(row.throttles).intersection(shared)}
    workers = serving_workers(tx) if sharing else []
    hosted = {name for worker in workers for name in json.loads(worker.receptors)}
    partitions = {
        Partition(each.receptor_id, each.priority, each.partition_key): row
        for each in backlogs
        if (row := sharing.get(each.receptor_id)) and row.name in hosted
    }
    if not partitions:
        return []
    # Its id breaks a tie just as it does on its own host, or each would give way to the other.
    first, routes = tx.deliveries.due(dict.fromkeys(partitions, 1)), tx.deployments.routes()
    return [
        Candidates(
            partition,
            routes.buckets(row.name, row.throttles, partition.key),
            deque((claim.due_at or 0, claim.id) for claim in first.get(partition, ())),
        )
        for partition, row in partitions.items()
    ]


def _grant_permits(
    tx: Transaction, candidates: Sequence[Candidates], windows: Mapping[str, Window]
) -> dict[str, Micros]:
    """Record what was chosen, and return when each rate's bucket next gets a permit back."""
    frees_at = {name: each.first_expiry for name, each in windows.items() if each.first_expiry}
    taken = Counter(b for each in candidates for b in each.buckets for _ in each.chosen)
    grants: dict[str, Grant] = {}
    for bucket, permits in taken.items():
        if (window := windows.get(bucket.name)) is not None:
            # Replicas' clocks differ a little, and the running sums must stay in order.
            expires_at = max(tx.now + bucket.throttle.period, window.last_expiry or 0)
            permits += grants[bucket.name].permits if bucket.name in grants else 0
            total = (window.total or 0) + permits
            grants[bucket.name] = Grant(bucket.name, expires_at, permits, total)
            frees_at.setdefault(bucket.name, expires_at)
    tx.permits.grant(list(grants.values()))
    return frees_at


def _wait_for_rates(
    tx: Transaction,
    admission: Admission,
    candidates: Sequence[Candidates],
    frees_at: Mapping[str, Micros],
) -> None:
    instants, deferred = [], {}
    for each in candidates:
        rates = [bucket for bucket in each.blocked_by if bucket.name in frees_at]
        if rates:
            instants.append(max(frees_at[bucket.name] for bucket in rates))
        if own := [frees_at[b.name] for b in rates if b.throttle.per and not each.chosen]:
            deferred[each.partition] = max(own)
    admission.retry_at = min(instants, default=None)
    admission.moved |= tx.partitions.defer_short(deferred, LONGEST_DEFERRED) > 0


def _in_use(window: Window) -> int:
    return (window.total or 0) - (window.total_before or 0)
