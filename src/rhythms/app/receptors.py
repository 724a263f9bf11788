"""`engine.receptors`: the subscriptions that the database holds."""

import builtins
import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from rhythms.app.context import Context
from rhythms.model.declarations import FOLDER
from rhythms.model.errors import Conflict, NotFound, did_you_mean
from rhythms.model.limits import checked_name
from rhythms.model.receptor import ReceptorRow
from rhythms.ops.cancel import cancel
from rhythms.ops.seed import retire_rhythms
from rhythms.ops.subscriptions import write_receptors
from rhythms.ops.workers import hosts_of_receptors
from rhythms.reports.statuses import instant
from rhythms.store.transaction import Transaction


@dataclass(frozen=True, slots=True)
class ReceptorStatus:
    """A receptor as it stands: "active" or "retired"."""

    name: str
    kind: str
    state: str
    patterns: tuple[str, ...]
    origin: str
    overlap: str | None
    concurrency: int | None
    at_most_once: bool
    # How many live processes have its code.
    workers: int
    # When its earliest open delivery is, or was, due.
    due_at: datetime | None


class ReceptorOperations:
    """Receptors are declared in code or in workflows; these look after what is stored of them."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def list(self) -> builtins.list[ReceptorStatus]:
        """Every receptor, in order of name."""
        with self._context.read() as tx:
            return receptor_statuses(tx)

    def remove(self, name: str, *, connection: Any = None) -> None:
        """Retire a receptor whose code has gone, with its own rhythm, and cancel its deliveries."""
        with self._context.write(connection) as tx:
            tx.deployments.lock()
            row = find_receptor(tx, name)
            if name in hosts_of_receptors(tx):
                raise Conflict(f'"{name}" is hosted by a running engine; stop that first')
            # A module or crontab that has gone is never seeded again, so its rhythm would fire on.
            if row.origin != FOLDER:
                retire_rhythms(tx, row.origin, set(tx.rhythms.names_of(row.origin)) - {name})
            write_receptors(tx, [row._replace(retired_at=row.retired_at or tx.now, retiring=None)])
            cancel(tx, tx.deliveries.open_of(row.id), "its receptor was removed")


def receptor_statuses(tx: Transaction) -> list[ReceptorStatus]:
    hosts = hosts_of_receptors(tx)
    due = dict(tx.receptors.backlogs())
    return [
        ReceptorStatus(
            row.name,
            row.kind,
            "active" if row.retired_at is None else "retired",
            tuple(json.loads(row.patterns)),
            row.origin,
            row.overlap,
            row.concurrency,
            bool(row.at_most_once),
            hosts[row.name],
            instant(due.get(row.id)),
        )
        for row in tx.receptors.all()
    ]


def find_receptor(tx: Transaction, name: str) -> ReceptorRow:
    """The receptor of that name, or a `NotFound` that suggests the nearest."""
    rows = {row.name: row for row in tx.receptors.all()}
    if checked_name(name, "receptor") not in rows:
        raise NotFound(f'no receptor or workflow is called "{name}"{did_you_mean(name, rows)}')
    return rows[name]
