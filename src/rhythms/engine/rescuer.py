"""The rescuer: finds the workers that have died, and has their deliveries run again."""

from rhythms.engine.heartbeat import Heartbeat
from rhythms.model.clock import SECOND, interval_elapsed
from rhythms.ops.rescue import rescue
from rhythms.ops.workers import is_gone
from rhythms.schedule import Micros
from rhythms.store.store import Store
from rhythms.store.workers import LEASE

RESCUE_INTERVAL = SECOND


class Rescuer:
    """A worker is dead if its process has exited on this host, or if its lease has run out."""

    def __init__(self, store: Store, heartbeat: Heartbeat) -> None:
        self._store = store
        self._heartbeat = heartbeat
        self._looked_at: Micros | None = None

    def run_due(self, *, trust_leases: bool = False) -> bool:
        """Look for dead workers if a look is due, and say whether any work was rescued.

        An outage makes every lease run out at once. So unless told to `trust_leases`, it believes
        them only while this process has been renewing its own on time.
        """
        if not interval_elapsed(self._looked_at, self._store.clock.micros(), RESCUE_INTERVAL):
            return False
        with self._store.read() as tx:
            self._looked_at = tx.now
            by_lease = trust_leases or self._heartbeat.is_steady(tx.now)
            dead = [
                each
                for each in tx.workers.unended()
                if each.id != self._heartbeat.id
                and (is_gone(each) or (by_lease and abs(tx.now - each.seen_at) > LEASE))
            ]
            if not dead and not tx.leases.receptors_with_orphans():
                return False
        return rescue(self._store, dead)
