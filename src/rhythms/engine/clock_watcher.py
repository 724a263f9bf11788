"""Watches the clock for jumps, and has what a wrong clock did taken back."""

import logging

from rhythms.model.formats import iso
from rhythms.model.jumps import LONG_JUMP, SAVE_EVERY, ClockState, observe
from rhythms.ops.rewind import rewind
from rhythms.schedule import Micros
from rhythms.store.store import Store

log = logging.getLogger("rhythms")


class ClockWatcher:
    """Keeps the deployment's timeline. It looks before each fire, so no jump is acted on unseen."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._looked_at: Micros | None = None
        self.problem: str | None = None

    def look(self, *, awake_since: Micros | None = None) -> None:
        """Note the present. Time from `awake_since` on has passed in the ordinary way."""
        now = self._store.clock.micros()
        if (
            self._looked_at is not None
            and not self.problem
            and abs(now - self._looked_at) < SAVE_EVERY
        ):
            return
        with self._store.write() as tx:
            timeline = tx.deployments.timeline(lock=True)
            if timeline is None:
                return
            if awake_since is not None and abs(awake_since - timeline.seen_at) < LONG_JUMP:
                timeline = timeline._replace(seen_at=max(timeline.seen_at, tx.now))
            state, observed = observe(timeline, tx.now)
            if state is ClockState.CORRECTED:
                rewind(tx, reached=timeline.seen_at + LONG_JUMP)
            if state is not ClockState.BEHIND:
                tx.deployments.save_timeline(observed)
        self._looked_at = tx.now
        problem = None
        if state is ClockState.BEHIND:
            problem = f"the clock has gone back from {iso(timeline.seen_at)}; ticks wait for it"
            if self.problem is None:
                log.error("%s", problem)
        self.problem = problem
