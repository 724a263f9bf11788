"""The slow chores: noticing what is overdue, and pruning history."""

import logging

from rhythms.model.clock import DAY, HOUR, MINUTE, SECOND
from rhythms.model.ids import derived_id
from rhythms.model.instance import Instance, State
from rhythms.model.jumps import may_prune
from rhythms.model.retention import DEFAULT_RETENTION, FOREVER, restated
from rhythms.model.rhythm import decode_policy
from rhythms.model.signal import Fire
from rhythms.model.trouble import Trouble, iso, trouble
from rhythms.ops.edit import prune_edits
from rhythms.ops.fire import BATCH
from rhythms.ops.log_lines import span
from rhythms.schedule import Micros
from rhythms.store.store import Store
from rhythms.store.transaction import Transaction

log = logging.getLogger("rhythms")

HOLDING_BACK = HOUR
PRUNE_BATCH = 500
_START = (-(1 << 62), 0)


class Upkeep:
    """Does a small batch of each chore that is due."""

    def __init__(self, store: Store) -> None:
        self._store = store
        # The length of history that this process states, if it states one.
        self.retention: int | None = None
        self._pruning_interval = 0
        self._blockers_at: Micros | None = None
        self._pruned_at: Micros | None = None
        self._reported: set[int] = set()
        self.next_due: Micros | None = None

    def run_due(self) -> bool:
        """Do what is due, and say whether there may be more."""
        with self._store.read() as tx:
            self.next_due, now = tx.rhythms.next_check(), tx.now
        more = self.next_due is not None and self.next_due <= now and self._check_successes()
        if _is_time(self._blockers_at, now, MINUTE):
            self._blockers_at = now
            more |= self._report_blockers()
        if _is_time(self._pruned_at, now, self._pruning_interval):
            if self._prune():
                return True
            self._pruned_at = now
        return more

    def _check_successes(self) -> bool:
        with self._store.write() as tx:
            checked = [_checked(tx, each) for each in tx.rhythms.lock_due_for_check(BATCH)]
            tx.rhythms.update([instance for instance, _ in checked])
            tx.publish_if_heard([alert for _, alert in checked if alert is not None])
        return bool(checked)

    def _report_blockers(self) -> bool:
        with self._store.read() as tx:
            blockers = tx.listings.blockers(tx.now - HOLDING_BACK)
        alerts = []
        for each in blockers:
            if each.id not in self._reported:
                message = f'"{each.receptor}" has held back ticks of "{each.rhythm}" for an hour'
                log.warning("%s (delivery %d)", message, each.id)
                signal_id = derived_id(tx.deployment, "blocker", str(each.id), each.since)
                details = {"rhythm": each.rhythm, "receptor": each.receptor, "delivery_id": each.id}
                alerts.append(trouble(Trouble.OVERDUE, signal_id, tx.now, message, **details))
        if alerts:
            with self._store.write() as tx:
                tx.publish_if_heard(alerts)
        self._reported = {each.id for each in blockers}
        return bool(alerts)

    def _prune(self) -> bool:
        """Walk one batch further through what is old, from a place that survives reboots."""
        with self._store.write() as tx:
            # Two replicas that walked at once could set back the note of how much has gone.
            tx.deployments.lock()
            retention = state_retention(tx, self.retention)
            self._pruning_interval = max(SECOND, min(HOUR, retention // 10))
            timeline = tx.deployments.timeline()
            if retention == FOREVER or timeline is None or not may_prune(timeline, tx.now):
                return False
            cutoff = tx.now - retention
            walk = tx.notes.all("pruning")
            # What had to stay on the last walk may be free to go by now.
            if _is_time(walk.get("began"), tx.now, min(DAY, retention)) and walk.get("done", True):
                walk.update(began=tx.now, place=_START)
                tx.pruning.delete_workers(cutoff)
            old = tx.pruning.old(cutoff, walk["place"], PRUNE_BATCH)
            if receptors := tx.pruning.receptors_of([each.id for each in old if not each.kept]):
                # Someone may be retrying one of these deliveries by hand.
                tx.receptors.lock(receptors, wait=True)
                old = tx.pruning.old(cutoff, walk["place"], PRUNE_BATCH)
            if doomed := [each for each in old if not each.kept]:
                tx.pruning.delete([each.id for each in doomed])
                walk["until"] = max(walk.get("until", doomed[-1].actual_at), doomed[-1].actual_at)
            if old:
                walk["place"] = old[-1].actual_at, old[-1].sequence
            walk["done"] = len(old) < PRUNE_BATCH and prune_edits(tx, cutoff, walk, PRUNE_BATCH)
            tx.notes.put("pruning", walk)
        return not walk["done"]


def pruned_until(tx: Transaction) -> Micros | None:
    """The latest instant of which any history has been deleted."""
    found: Micros | None = tx.notes.get("pruning", "until")
    return found


def state_retention(tx: Transaction, length: int | None, *, outright: bool = False) -> int:
    """Record the `length` that a process states, if any, and return the deployment's retention.

    That is the longest which any process has lately stated, unless this one decides `outright`.
    """
    statements = dict(tx.notes.get("settings", "retention") or ())
    if length is not None:
        statements = restated({} if outright else statements, length, tx.now)
        tx.notes.put("settings", {"retention": list(statements.items())})
    return max(statements, default=DEFAULT_RETENTION)


def _checked(tx: Transaction, instance: Instance) -> tuple[Instance, Fire | None]:
    try:
        within = decode_policy(instance.policy).expect_success_within
    except (ValueError, LookupError, TypeError):
        within = None
    if within is not None and instance.state == State.PAUSED and instance.due_at is not None:
        return instance._replace(check_at=max(instance.due_at, tx.now) + within), None
    if within is None or instance.state != State.ACTIVE:
        return instance._replace(check_at=None), None
    last = tx.signals.last_success(instance.id)
    if last is not None and last + within > tx.now:
        return instance._replace(check_at=last + within), None
    # The id is that of the lapse, so it alerts once however long it lasts.
    signal_id = derived_id(tx.deployment, "overdue", instance.name, last or instance.created_at)
    message = f'nothing has succeeded for "{instance.name}" in the last {span(within)}'
    log.warning("%s", message)
    details = {"rhythm": instance.name, "last_success_at": last and iso(last)}
    alert = trouble(Trouble.OVERDUE, signal_id, tx.now, message, **details)
    return instance._replace(check_at=tx.now + within), alert


def _is_time(last: Micros | None, now: Micros, interval: int) -> bool:
    return last is None or abs(now - last) >= interval
