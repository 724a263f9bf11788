"""Rescue: end dead workers, and make the deliveries that they were running due again."""

from collections.abc import Sequence

from rhythms.model.delivery import Ending
from rhythms.model.outcome import crashed
from rhythms.model.receptor import EventKind
from rhythms.ops import log_lines
from rhythms.ops.settle import as_cancelled, quarantine_failing, settle
from rhythms.store.database import Wake
from rhythms.store.store import Store
from rhythms.store.workers import WorkerRow


def rescue(store: Store, dead: Sequence[WorkerRow]) -> bool:
    """Record a crash for each delivery of an ended worker, and say whether there was any."""
    endings = []
    with store.write() as tx:
        tx.workers.end(dead)
        for held in tx.receptors.lock(tx.leases.receptors_with_orphans(), wait=False).values():
            orphans = tx.leases.orphans(held.id)
            cancelled = tx.leases.cancelled_while_running(each.id for each in orphans)
            for claim in orphans:
                ended = crashed(claim, tx.now, at_most_once=bool(held.at_most_once))
                if claim.id in cancelled:
                    ended = as_cancelled(ended, tx.now)
                endings.append(Ending(held.name, claim, None, ended, EventKind.CUT_OFF))
        streaks = settle(tx, endings)
        tx.wakes |= Wake.DISPATCH
    log_lines.outcomes(endings, tx.now)
    quarantine_failing(store, streaks)
    return bool(endings)
