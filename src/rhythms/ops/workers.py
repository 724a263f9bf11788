"""Which workers are alive, and which receptors they host."""

import json
from collections import Counter

from rhythms.model.machine import has_exited
from rhythms.store.transaction import Transaction
from rhythms.store.workers import LEASE, WorkerRow


def live_workers(tx: Transaction) -> list[WorkerRow]:
    """The workers that hold a lease, and are not known to be dead."""
    return [
        each
        for each in tx.workers.unended()
        if abs(tx.now - each.seen_at) <= LEASE and not is_gone(each)
    ]


def hosts_of_receptors(tx: Transaction) -> Counter[str]:
    """By receptor, how many live workers have its code."""
    return Counter(name for worker in live_workers(tx) for name in json.loads(worker.receptors))


def is_gone(worker: WorkerRow) -> bool:
    """Whether the worker's process was on this machine, and has exited."""
    return has_exited(worker.machine, worker.process)


def serving_workers(tx: Transaction) -> list[WorkerRow]:
    """The workers that take new work. One whose lease has lapsed counts until it is found dead.

    After a suspend or an outage every lease has lapsed, and the first to renew is not alone.
    """
    return [each for each in tx.workers.unended() if not each.stopping and not is_gone(each)]
