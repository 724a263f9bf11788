"""Fire: lock what is due, plan it, write its signals and move it on, in one transaction."""

import logging
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress

from rhythms.calendars import MissingExtra
from rhythms.model.armed import plan_deadline
from rhythms.model.catchup import Advance, Due, Precedents, plan
from rhythms.model.clock import MINUTE
from rhythms.model.edits import Action, rhythm_edit
from rhythms.model.ids import derived_id, random_id
from rhythms.model.instance import Instance
from rhythms.model.outcome import describe_error
from rhythms.model.signal import Fire
from rhythms.model.trouble import Trouble, iso, trouble
from rhythms.ops import log_lines
from rhythms.schedule import Micros, UnknownScheduleKind, UnknownZone
from rhythms.schedule.units import LAST
from rhythms.store.store import Store
from rhythms.store.transaction import Transaction

log = logging.getLogger("rhythms")

BATCH = 1_000

# Another replica may well be able to evaluate what raises one of these.
BEYOND_THIS_PROCESS = (UnknownScheduleKind, UnknownZone, MissingExtra)


class Firer:
    """Turns due ticks and deadlines into signals. The row lock is what makes each fire once."""

    def __init__(self, store: Store, unscanned: Callable[[], Collection[str]]) -> None:
        self._store = store
        self._unscanned = unscanned
        # The schedules that this process cannot evaluate, and why.
        self._beyond_us: dict[str, str] = {}
        self._reconsider_at: Micros = 0
        self._rhythms_at: Micros | None = None
        self._deadlines_at: Micros | None = None
        self.next_due: Micros | None = None

    def problems(self) -> list[str]:
        return list(self._beyond_us.values())[:10]

    def fire_due(self, foresight: int = LAST) -> bool:
        """Fire a batch of each kind, and say whether there was any.

        `next_due` may leave out what is more than `foresight` away, and so need not walk past all
        the deadlines of a source that only another process has.
        """
        # After a sleep until what the last look found, another look would only make it later.
        if self._fire_expected(self._store.clock.micros()):
            return True
        with self._store.read() as tx:
            if abs(tx.now - self._reconsider_at) > MINUTE:
                self._beyond_us, self._reconsider_at = {}, tx.now
            self._rhythms_at = tx.rhythms.next_due(self._beyond_us)
            self._deadlines_at = tx.deadlines.next_due(self._unscanned(), tx.now + foresight)
        self.next_due = min(
            (at for at in (self._rhythms_at, self._deadlines_at) if at is not None), default=None
        )
        return self._fire_expected(tx.now)

    def _fire_expected(self, now: Micros) -> bool:
        fired = False
        if self._rhythms_at is not None and self._rhythms_at <= now:
            self._rhythms_at = None
            fired |= self._fire_rhythms()
        if self._deadlines_at is not None and self._deadlines_at <= now:
            self._deadlines_at = None
            fired |= self._fire_deadlines()
        return fired

    def _fire_rhythms(self) -> bool:
        fires: list[Fire] = []
        advances: list[Advance] = []
        corrupt: list[tuple[Due, str]] = []
        precedents: Precedents = {}
        with self._store.write() as tx:
            due = tx.rhythms.lock_due(BATCH, self._beyond_us)
            signalled = already_signalled(tx, due)
            for rhythm in due:
                spent = signalled.get(rhythm.id, ())
                try:
                    planned, advance = plan(
                        tx.deployment, rhythm, tx.now, spent, precedents=precedents
                    )
                except BEYOND_THIS_PROCESS as error:
                    self._pass_over(rhythm, error)
                except Exception as error:
                    corrupt.append((rhythm, f"its definition is corrupt: {describe_error(error)}"))
                else:
                    fires += planned
                    advances.append(advance)
                    # Under `catchup: all` each rhythm can bring a thousand signals of its own.
                    if len(fires) >= 2 * BATCH:
                        break
            record_ticks(tx, fires)
            tx.rhythms.advance(advances)
            quarantine(tx, [(rhythm.id, rhythm.name, reason) for rhythm, reason in corrupt])
        log_lines.fires(fires, tx.now)
        return bool(due)

    def _fire_deadlines(self) -> bool:
        fires, rows = [], []
        with self._store.write() as tx:
            for row in tx.deadlines.lock_due(BATCH, self._unscanned()):
                try:
                    fire, advanced = plan_deadline(tx.deployment, row, tx.now)
                except Exception as error:
                    fire, advanced = None, row._replace(due_at=None)
                    reason = f"its row is corrupt: {describe_error(error)}"
                    _announce_quarantine(tx, f'the deadline "{row.key}"', reason, key=row.key)
                rows.append(advanced)
                if fire is not None:
                    fires.append(fire)
            tx.publish(fires)
            tx.deadlines.advance(rows)
        log_lines.fires(fires, tx.now)
        return bool(rows)

    def _pass_over(self, rhythm: Due, error: Exception) -> None:
        if rhythm.schedule not in self._beyond_us:
            problem = f'this process cannot evaluate the rhythm "{rhythm.name}": {error}'
            log.warning("%s", problem)
            self._beyond_us = self._beyond_us | {rhythm.schedule: problem}


def already_signalled(tx: Transaction, due: Iterable[Due]) -> dict[int, set[Micros]]:
    """By rhythm, the due ticks that have a signal from a time when the clock ran ahead."""
    reached = _ran_ahead_to(tx)
    if reached is None:
        return {}
    return tx.signals.signalled(
        {each.id: each.next_tick for each in due if (each.next_tick or LAST) <= reached}
    )


def note_ran_ahead(tx: Transaction, reached: Micros) -> None:
    """Have firing look for signals that exist already, for every tick up to `reached`."""
    tx.notes.put("clock", {"ran ahead": max(reached, _ran_ahead_to(tx) or reached)})


def _ran_ahead_to(tx: Transaction) -> Micros | None:
    noted: Micros | None = tx.notes.get("clock", "ran ahead")
    # Format 1 noted only that it had happened.
    return LAST if noted is True else noted


def record_ticks(tx: Transaction, fires: Sequence[Fire]) -> None:
    """Write what `plan` decided, and make any misses known."""
    tx.publish(fires)
    missed = [fire for fire in fires if fire.missed_count and not fire.coalesced]
    if missed and tx.deployments.routes().receivers(Trouble.MISSED):
        tx.publish([_missed(tx, fire) for fire in missed])


def missed_through(tx: Transaction, instance: Instance, cause: str) -> list[Fire]:
    """As misses, the ticks that have come and not fired, now that `cause` stops the rhythm."""
    if instance.due_at is None or instance.next_tick is None or instance.next_tick > tx.now:
        return []
    due = Due.of(instance)
    signalled = already_signalled(tx, [due]).get(due.id, ())
    # Jitter may still be delaying the tick.
    fires, _ = plan(tx.deployment, due, max(tx.now, instance.due_at), signalled, missing_all=True)
    return [fire._replace(note=cause) for fire in fires]


def quarantine(tx: Transaction, rhythms: Sequence[tuple[int, str, str]]) -> None:
    """Set rhythms aside, given the id, name and reason of each, and say so."""
    if not rhythms:
        return
    rows = tx.rhythms.as_text(rhythm_id for rhythm_id, _, _ in rhythms)
    for row in rows:
        # What a corrupt definition owes cannot be worked out.
        owed: list[Fire] = []
        with suppress(Exception):
            owed = missed_through(tx, row, "the rhythm was quarantined")
        record_ticks(tx, owed)
    tx.edits.append([rhythm_edit(Action.QUARANTINE, "the engine", r, None, tx.now) for r in rows])
    tx.rhythms.quarantine({rhythm_id: reason for rhythm_id, _, reason in rhythms})
    for _, name, reason in rhythms:
        _announce_quarantine(tx, f'the rhythm "{name}"', reason, rhythm=name)


def _announce_quarantine(tx: Transaction, what: str, reason: str, **details: str) -> None:
    message = f"{what} is quarantined: {reason}"
    log.error("%s", message)
    tx.publish_if_heard(
        [trouble(Trouble.QUARANTINED, random_id(tx.now), tx.now, message, reason=reason, **details)]
    )


def _missed(tx: Transaction, fire: Fire) -> Fire:
    assert fire.missed_from is not None
    ticks = "tick" if fire.missed_count == 1 else "ticks"
    return trouble(
        Trouble.MISSED,
        derived_id(tx.deployment, "missed", fire.id, tx.now),
        tx.now,
        f'"{fire.rhythm}" missed {fire.missed_count:,} {ticks} from {iso(fire.missed_from)} on',
        rhythm=fire.rhythm,
        missed_count=fire.missed_count,
        since=iso(fire.missed_from),
    )
