"""The monitor: looks for rhythms whose work is overdue, and sends alerts."""

from rhythms.model.clock import MINUTE, interval_elapsed
from rhythms.ops.alerts import BATCH, update_alerts
from rhythms.ops.overdue import check_successes, report_blockers
from rhythms.schedule import Micros
from rhythms.store.store import Store


class Monitor:
    """Checks each rhythm's successes when that is due, and for blocked ticks once a minute."""

    def __init__(self, store: Store) -> None:
        self.next_due: Micros | None = None
        self._store = store
        self._blockers_at: Micros | None = None
        self._blockers: set[int] = set()

    def run_due(self) -> bool:
        """Do the checks that are due, and say whether they may have emitted anything."""
        with self._store.read() as tx:
            self.next_due, now = tx.rhythms.next_check(), tx.now
        found = self.next_due is not None and self.next_due <= now and check_successes(self._store)
        if interval_elapsed(self._blockers_at, now, MINUTE):
            self._blockers_at = now
            known, self._blockers = self._blockers, report_blockers(self._store, self._blockers)
            found |= bool(self._blockers - known)
        if alerts := update_alerts(self._store):
            self.next_due = min(filter(None, (self.next_due, alerts.next_due)), default=None)
            found |= alerts.message is not None or len(alerts.read) == BATCH
        return found
