"""Watches the clock for jumps, and puts things right when one is taken back."""

import logging

from rhythms.model.armed import rewound_deadline
from rhythms.model.edits import RHYTHM
from rhythms.model.instance import decode_schedule, rewound
from rhythms.model.jumps import LONG_JUMP, SAVE_EVERY, Finding, observe
from rhythms.model.signal import Misses
from rhythms.model.timers import restarted
from rhythms.model.trouble import iso
from rhythms.ops.edit import recount
from rhythms.ops.fire import BATCH, note_ran_ahead
from rhythms.ops.prune import pruned_until
from rhythms.schedule import Micros, ScheduleError
from rhythms.store.database import Wake
from rhythms.store.rewind import Rewinding
from rhythms.store.store import Store
from rhythms.store.transaction import Transaction

log = logging.getLogger("rhythms")


class Timekeeper:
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
            finding, observed = observe(timeline, tx.now)
            if finding is Finding.CORRECTED:
                _rewind(tx, reached=timeline.seen_at + LONG_JUMP)
            if finding is not Finding.BEHIND:
                tx.deployments.save_timeline(observed)
        self._looked_at = tx.now
        problem = None
        if finding is Finding.BEHIND:
            problem = f"the clock has gone back from {iso(timeline.seen_at)}; ticks wait for it"
            if self.problem is None:
                log.error("%s", problem)
        self.problem = problem


def _rewind(tx: Transaction, reached: Micros) -> None:
    """Take back what was stamped by a clock that ran ahead, at most as far as `reached`."""
    note_ran_ahead(tx, reached)
    stamps = Rewinding(tx.link)
    pauses = tx.edits.unexpired_pauses(RHYTHM)
    moved = recount(tx, lambda each: rewound(each, tx.now, pauses.get(each.name)))
    stamps.edits()
    # Ticks that were written off during the jump are still to come.
    runs = tx.signals.misses_in_the_future()
    tx.signals.amend({run.id: max(run.outstanding - _really_missed(tx, run), 0) for run in runs})
    after = ""
    while deadlines := stamps.lock_deadlines(after, BATCH):
        tx.deadlines.update([rewound_deadline(row, tx.now) for row in deadlines])
        after = deadlines[-1].key
    stamps.receptors()
    stamps.deliveries(reached)
    for entry in stamps.timers():
        if timer := restarted(entry, tx.now):
            stamps.restart_timer(*timer)
    if (pruned_until(tx) or tx.now) > tx.now:
        tx.notes.put("pruning", {"until": tx.now})
    tx.wakes |= Wake.ALL
    log.warning("the clock had jumped ahead and is back; %d rhythms count from now again", moved)


def _really_missed(tx: Transaction, run: Misses) -> int:
    """How many of the run's ticks have passed by the clock as it now is, and have had no signal."""
    end = min(run.last, tx.now)
    if end == run.last or end < run.first:
        return run.outstanding if end == run.last else 0
    try:
        passed = 1 + decode_schedule(run.schedule).count_micros(run.first, end)
    except ScheduleError:
        return run.outstanding
    signalled = tx.signals.signalled({run.rhythm_id: run.first}).get(run.rhythm_id, ())
    return passed - sum(tick <= end for tick in signalled)
