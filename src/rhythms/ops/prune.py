"""Prune: delete the history that retention no longer covers, a small batch at a time."""

import logging

from rhythms.model.clock import DAY, interval_elapsed
from rhythms.model.jumps import may_prune
from rhythms.model.limits import MEBIBYTE
from rhythms.model.retention import DEFAULT_RETENTION, FOREVER, restated
from rhythms.ops.edit import prune_edits
from rhythms.schedule import Micros
from rhythms.store.store import Store
from rhythms.store.transaction import Transaction

log = logging.getLogger("rhythms")

PRUNE_BATCH = 500
PRUNE_CHUNKS = 2_000
PRUNE_OUTPUT_BYTES = 16 * MEBIBYTE
_START = (-(1 << 62), 0)


def prune(store: Store, stated: int | None) -> tuple[int, bool]:
    """Prune one batch, and return the deployment's retention and whether there is more to do.

    `stated` is this process's retention. The position is stored, so a reboot does not lose it.
    """
    with store.write() as tx:
        # Two replicas that pruned at once could set back the record of how much is deleted.
        tx.deployments.lock()
        retention = state_retention(tx, stated)
        timeline = tx.deployments.timeline()
        if timeline is None or not may_prune(timeline, tx.now):
            return retention, False
        if tx.permits.prune(PRUNE_BATCH):
            return retention, True
        if retention == FOREVER:
            return retention, False
        # After a long stop, signals may be past retention before any wait has been shown them.
        cutoff = min(tx.now - retention, tx.outbox.oldest_signal_at() or tx.now)
        position = tx.key_values.all("pruning")
        # Start again from the oldest, since a row that was kept may no longer be needed.
        if interval_elapsed(position.get("began"), tx.now, min(DAY, retention)) and position.get(
            "done", True
        ):
            position.update(began=tx.now, place=_START)
            tx.pruning.delete_workers(cutoff)
            tx.signal_index.delete_unused_shapes(cutoff)
        old = tx.pruning.old(cutoff, position["place"], PRUNE_BATCH)
        if receptors := tx.pruning.receptors_of([each.id for each in old if not each.kept]):
            # Someone may be retrying one of these deliveries by hand.
            tx.receptors.lock(receptors, wait=True)
            old = tx.pruning.old(cutoff, position["place"], PRUNE_BATCH)
        if expired := [each for each in old if not each.kept]:
            ids = [each.id for each in expired]
            # Output can be gigabytes, which one transaction would take too long to delete.
            if receptors and tx.output.prune(ids, PRUNE_CHUNKS, PRUNE_OUTPUT_BYTES):
                return retention, True
            tx.pruning.delete(ids)
            position["until"] = max(
                position.get("until", expired[-1].actual_at), expired[-1].actual_at
            )
        if old:
            position["place"] = old[-1].actual_at, old[-1].sequence
        position["done"] = len(old) < PRUNE_BATCH and prune_edits(tx, cutoff, position, PRUNE_BATCH)
        tx.key_values.put("pruning", position)
    return retention, not position["done"]


def pruned_until(tx: Transaction) -> Micros | None:
    """The latest instant of which any history has been deleted."""
    found: Micros | None = tx.key_values.get("pruning", "until")
    return found


def state_retention(tx: Transaction, length: int | None, *, outright: bool = False) -> int:
    """Record the `length` that a process states, if any, and return the deployment's retention.

    That is the longest which any process has lately stated, unless this one decides `outright`.
    """
    statements = dict(tx.key_values.get("settings", "retention") or ())
    if length is not None:
        statements = restated({} if outright else statements, length, tx.now)
        tx.key_values.put("settings", {"retention": list(statements.items())})
    return max(statements, default=DEFAULT_RETENTION)
