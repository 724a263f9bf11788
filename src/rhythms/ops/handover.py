"""Handover: what follows when workers come and go.

It decides whose code takes a receptor's deliveries, and which deliveries move to a new name, are
held, or are released.
"""

import json
import logging
from collections import defaultdict
from collections.abc import Collection

from rhythms.model.delivery import DeliveryState, Entry
from rhythms.model.receptor import EventKind, ReceptorRow
from rhythms.model.signal import rhythm_lane
from rhythms.model.versions import Versions
from rhythms.ops.deploy import live_versions
from rhythms.ops.held import announce_held
from rhythms.ops.subscriptions import write_receptors
from rhythms.ops.workers import serving_workers
from rhythms.schedule import Micros
from rhythms.store.handover import Scope
from rhythms.store.transaction import Transaction
from rhythms.store.wake import Wake
from rhythms.store.workers import WorkerRow

log = logging.getLogger("rhythms")

BATCH = 2_000


class Handover:
    """One pass, inside a transaction that has the deployment's lock.

    Unless told to `wait`, it passes over a receptor that another transaction has locked, and is
    then `contended`. It is `unfinished` if another pass may find more to do, although no worker
    has come or gone.
    """

    def __init__(self, tx: Transaction, *, wait: bool = False) -> None:
        workers = serving_workers(tx)
        self._wait = wait
        self.contended = False
        self.unfinished = False
        self.moved = False
        self.origins = tx.origins.all()
        self.rows = {row.name: row for row in tx.receptors.all()}
        self._tx = tx
        # The receptors that may have more deliveries to move to another name.
        self._moving: set[int] = set()
        self.live = live_versions(workers)
        self._hosts: dict[str, list[WorkerRow]] = defaultdict(list)
        for worker in workers:
            for name in json.loads(worker.receptors):
                self._hosts[name].append(worker)
        self._versions = {each.id: json.loads(each.versions) for each in workers}
        self._definitions = {each.id: json.loads(each.definitions) for each in workers}

    def run(self, *, code_changed: bool = False) -> None:
        """Make one pass, which moves, holds or releases a batch for each receptor.

        If `code_changed`, the deliveries that did not fit the code are tried again too.
        """
        if code_changed and (unfit := self._tx.handover.receptors_with_unfit()):
            self._tx.handover.forget_misfits(self._tx.receptors.lock(unfit, wait=True))
        self._note_abandoned_versions()
        self._choose_definitions()
        self._retire_unhosted()
        held, running, waiting = self._receptors_with_work()
        self._follow_renames(held | running | waiting | self._tx.handover.renamed_with_history())
        if self.moved:
            held, running, waiting = self._receptors_with_work()
        for row in self.rows.values():
            if self._can_run(row):
                if row.id in held:
                    self._release(row)
            else:
                # What is running now may be waiting for a retry in a moment.
                self.unfinished |= row.id in running
                if row.id in waiting and row.id not in self._moving:
                    self._hold(row)

    def hold_if_gone(self, receptor_id: int) -> None:
        """Hold a receptor's open deliveries if nothing can run them. It needs only that lock."""
        for row in self.rows.values():
            # A stated rename is about to move them.
            if row.id == receptor_id and not self._can_run(row) and not row.rename_stated:
                self._hold(row)

    def _receptors_with_work(self) -> tuple[set[int], set[int], set[int]]:
        """The receptors that have deliveries which are held, running and waiting."""
        in_state = self._tx.handover.receptors_in_state
        waiting = in_state(DeliveryState.QUEUED)
        waiting.update(each.receptor_id for each in self._tx.receptors.backlogs())
        return in_state(DeliveryState.HELD), in_state(DeliveryState.RUNNING), waiting

    def _can_run(self, row: ReceptorRow) -> bool:
        """Whether code for the receptor is running, or is declared and so may yet be started."""
        return row.retired_at is None or row.name in self._hosts

    def _hold(self, row: ReceptorRow) -> None:
        """Hold the open deliveries of a receptor that cannot run, and say so."""
        tx = self._tx
        reason = f'the {row.kind} "{row.name}" is no longer declared, and no engine has its code'
        ids = tx.handover.hold(row.id, reason, BATCH) if self._lock(row) else []
        if not ids:
            return
        self.moved = True
        detail = json.dumps({"reason": reason})
        tx.events.append([Entry(each, tx.now, EventKind.HELD, None, detail) for each in ids])
        announce_held(tx, row.name, ids, reason, unfit=False)

    def _release(self, row: ReceptorRow) -> None:
        tx = self._tx
        if self._lock(row):
            ids = tx.handover.release(row.id, BATCH)
            tx.events.append([Entry(each, tx.now, EventKind.RELEASED, None, "{}") for each in ids])
            self.moved |= bool(ids)
            tx.wakes |= Wake.DISPATCH

    def _follow_renames(self, with_deliveries: Collection[int]) -> None:
        """Move deliveries to the name in force or, while that has no host, to a former one.

        Former names are kept for good, so one with nothing to move must cost no query.
        """
        former_names: dict[str, list[ReceptorRow]] = defaultdict(list)
        for row in self.rows.values():
            if row.renamed_to in self.rows:
                former_names[row.renamed_to].append(row)
        for name, former in former_names.items():
            current = self.rows[name]
            stand_in = next((row for row in former if row.name in self._hosts), None)
            if name in self._hosts or stand_in is None:
                for row in (each for each in former if each.id in with_deliveries):
                    self._move(row, current, Scope.ALL if row.rename_stated else Scope.UNSTARTED)
            else:
                scope = Scope.IDLE if stand_in.rename_stated else Scope.UNSTARTED
                if current.id in with_deliveries:
                    self._move(current, stand_in, scope)
                # New signals still go to the name in force.
                self.unfinished = True

    def _move(self, source: ReceptorRow, target: ReceptorRow, scope: Scope) -> None:
        # A stated rename takes the receptor's own rhythm along, and so that rhythm's lane.
        lanes = rhythm_lane(source.name), rhythm_lane(target.name)
        renamed_lane = lanes if scope is not Scope.UNSTARTED else None
        tx = self._tx
        if not self._lock(source, target):
            self._moving.add(source.id)
        elif tx.handover.move(source.id, target.id, scope, renamed_lane, BATCH):
            self._moving.add(source.id)
            self.moved = True
            tx.wakes |= Wake.DISPATCH

    def _lock(self, *rows: ReceptorRow) -> bool:
        locked = self._tx.receptors.lock((row.id for row in rows), wait=self._wait)
        if len(locked) < len(rows):
            self.contended = self.unfinished = True
        return len(locked) == len(rows)

    def _note_abandoned_versions(self) -> None:
        observed = {n: each.observed(self.live, self._tx.now) for n, each in self.origins.items()}
        self._tx.origins.put({n: each for n, each in observed.items() if each != self.origins[n]})
        self.origins = observed

    def _retire_unhosted(self) -> None:
        retired = [
            row._replace(retired_at=self._tx.now, retiring=None)
            for row in self.rows.values()
            if row.retiring and row.name not in self._hosts and self._lock(row)
        ]
        write_receptors(self._tx, retired)
        for row in retired:
            log.info("retired %s %s", row.kind, row.name, extra={"event": "seeded"})
            self.rows[row.name] = row

    def _choose_definitions(self) -> None:
        """Record on each workflow's row the newest definition of it that a live worker has."""
        changed = [
            row._replace(definition=newest)
            for row in self.rows.values()
            if row.name in self._hosts
            and (newest := self._newest_definition(row)) != row.definition
            and self._lock(row)
        ]
        self._tx.receptors.put(changed)
        for row in changed:
            self.rows[row.name] = row
            self._tx.wakes |= Wake.DISPATCH

    def _newest_definition(self, row: ReceptorRow) -> str | None:
        versions = self.origins.get(row.origin, Versions())

        def recency(worker: WorkerRow) -> tuple[int, Micros]:
            return versions.rank(self._versions[worker.id].get(row.origin)), worker.started_at

        newest: dict[str, str] = self._definitions[max(self._hosts[row.name], key=recency).id]
        return newest.get(row.name)
