"""Notices when workers come and go, and has their work handed over."""

from collections.abc import Callable, Mapping, Sequence

from rhythms.model.clock import MINUTE
from rhythms.ops.handover import Handover
from rhythms.ops.workers import serving_workers
from rhythms.schedule import Micros
from rhythms.schedule.units import LAST
from rhythms.store.store import Store
from rhythms.store.workers import WorkerRow

# A transaction that began before a receptor was retired may still add a delivery for it.
RETIRED_INTERVAL = MINUTE


class DeployWatcher:
    """Makes a `Handover` whenever the workers or the subscriptions have changed.

    `reseed` is called when this process's version of an origin has come into force, and the
    database holds another.
    """

    def __init__(self, store: Store, reseed: Callable[[], object] | None) -> None:
        self.takeover_at: Micros | None = None
        self.contended = False
        self._due_at: Micros | None = None
        self._store = store
        self._reseed = reseed
        self._seen: object = None
        self._workers: set[int] = set()
        self._looked_at: Micros = 0

    def look(self, versions: Mapping[str, str]) -> bool:
        """Hand over if it is time, and say whether that changed anything."""
        with self._store.read() as tx:
            workers = serving_workers(tx)
            seen = tx.deployments.routes_version(), _summary(workers)
        present = {each.id for each in workers}
        due = self._due_at is not None and not self._looked_at <= tx.now < self._due_at
        if seen == self._seen and not due:
            return False
        with self._store.write() as tx:
            tx.deployments.lock()
            handover = Handover(tx)
            # The worker that has gone may be the one whose code a delivery did not fit.
            handover.run(code_changed=bool(self._workers - present))
        self._workers = present
        unseeded = [
            (known, version)
            for origin, version in versions.items()
            if (known := handover.origins.get(origin)) and known.seeded != version
        ]
        if self._reseed is not None and any(
            known.in_force(version, handover.live, tx.now, booting=False)
            for known, version in unseeded
        ):
            self._reseed()
        instants = (known.takeover_at or 0 for known, _ in unseeded)
        self.takeover_at = min((at for at in instants if at > tx.now), default=None)
        self._due_at = self.takeover_at
        if any(row.retired_at is not None for row in handover.rows.values()):
            self._due_at = min(self.takeover_at or LAST, tx.now + RETIRED_INTERVAL)
        self._seen = None if handover.moved or handover.unfinished else seen
        self._looked_at = tx.now
        self.contended = handover.contended
        return handover.moved


def _summary(workers: Sequence[WorkerRow]) -> list[object]:
    return [(each.id, each.versions, each.receptors) for each in workers]
