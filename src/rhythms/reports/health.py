"""Whether a deployment is doing its job: firing on time, with someone to receive what it fires."""

import json
from dataclasses import dataclass
from datetime import datetime

from rhythms.engine.runtime import Runtime
from rhythms.model.clock import MINUTE, SECOND
from rhythms.model.errors import DatabaseError
from rhythms.model.formats import span
from rhythms.ops.handover import held_in_words
from rhythms.ops.workers import live_workers
from rhythms.reports.receptors import receptor_statuses
from rhythms.reports.statuses import instant
from rhythms.schedule import from_micros, to_micros
from rhythms.store.store import Store
from rhythms.store.transaction import Transaction
from rhythms.store.workers import WorkerRow

# The firing loop comes round every second, and reports that with each renewal of its lease.
SILENCE = 30 * SECOND
BEHIND = 5 * MINUTE
# Long enough for a restart.
UNATTENDED = MINUTE
FAILING_SHOWN = 100


@dataclass(frozen=True, slots=True)
class WorkerStatus:
    """A process in which the engine is running, or a span in which one was."""

    host: str
    process: int
    started_at: datetime
    seen_at: datetime
    receptors: tuple[str, ...]
    problems: tuple[str, ...]
    # Whether it is finishing its work before it stops.
    stopping: bool

    @classmethod
    def of(cls, row: WorkerRow) -> "WorkerStatus":
        return cls(
            row.host,
            row.process,
            from_micros(row.started_at),
            from_micros(row.seen_at),
            tuple(json.loads(row.receptors)),
            tuple(json.loads(row.problems)),
            bool(row.stopping),
        )


@dataclass(frozen=True, slots=True)
class Failure:
    """A receptor whose latest delivery failed, for one rhythm or for signals of none."""

    receptor: str
    rhythm: str | None
    failures: int


@dataclass(frozen=True, slots=True)
class Health:
    """It is `healthy` if it has no `problems`. A receptor that is `failing` is not one."""

    healthy: bool
    problems: tuple[str, ...]
    workers: tuple[WorkerStatus, ...] = ()
    # When a firing loop last came round without a fault.
    last_tick_at: datetime | None = None
    # When the longest overdue tick, deadline or delivery was due.
    oldest_overdue_at: datetime | None = None
    # The receptors that have deliveries due and no live process.
    unattended: tuple[str, ...] = ()
    failing: tuple[Failure, ...] = ()


def check_health(store: Store, runtime: Runtime | None) -> Health:
    """The health of `runtime`'s process if there is one, and otherwise of those that are live."""
    try:
        with store.read() as tx:
            return _health(tx, runtime)
    except DatabaseError as error:
        last = from_micros(runtime.ticked_at) if runtime else None
        return Health(False, (f"the database: {error}",), last_tick_at=last)


def _health(tx: Transaction, runtime: Runtime | None) -> Health:
    workers = live_workers(tx)
    ticked: int | None
    if runtime is not None:
        problems, ticked = runtime.problems(), runtime.ticked_at
    else:
        problems = [each for worker in workers for each in json.loads(worker.problems)]
        ticked = max((worker.ticked_at for worker in workers), default=None)

    fires = [at for at in (tx.rhythms.next_due(), tx.deadlines.next_due()) if at and at < tx.now]
    if ticked is None:
        problems.append("no engine is running")
    elif tx.now - ticked > SILENCE:
        problems.append(f"the engine has not looked for due ticks for {span(tx.now - ticked)}")
    elif fires and tx.now - min(fires) > BEHIND:
        problems.append(f"firing is {span(tx.now - min(fires))} behind{_waiting_for(tx, fires)}")
    elif runtime is not None and all(worker.id != runtime.heartbeat.id for worker in workers):
        problems.append("the engine has let its lease run out, so it is delivering nothing")

    if runtime.stopping if runtime else workers and all(each.stopping for each in workers):
        problems.append("the engine is stopping: it finishes its work, and starts nothing new")

    waiting = {
        each: to_micros(each.due_at)
        for each in receptor_statuses(tx)
        if each.state == "active" and each.due_at is not None and to_micros(each.due_at) <= tx.now
    }
    unattended = {each.name: due for each, due in waiting.items() if not each.workers}
    problems += [
        f'"{name}" has had deliveries waiting for {span(tx.now - due)}, and no engine has its code'
        for name, due in unattended.items()
        if ticked is not None and tx.now - due > UNATTENDED
    ]
    problems += [f'"{name}" is stuck past its timeout' for name in tx.listings.stuck()]
    problems += [held_in_words(*each) for each in sorted(tx.handover.count_held().items())]
    return Health(
        not problems,
        tuple(dict.fromkeys(problems)),
        tuple(map(WorkerStatus.of, workers)),
        instant(ticked),
        instant(min([*fires, *waiting.values()], default=None)),
        tuple(unattended),
        tuple(Failure(r, rhythm or None, n) for r, rhythm, n in tx.listings.failing(FAILING_SHOWN)),
    )


def _waiting_for(tx: Transaction, overdue: list[int]) -> str:
    """A source's deadlines fire only in a process that has scanned it."""
    for deadline in tx.deadlines.upcoming(1):
        if deadline.source is not None and deadline.due_at == min(overdue):
            return f'; check that an engine is scanning the source "{deadline.source}"'
    return ""
