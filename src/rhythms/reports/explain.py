"""A tick's story in plain sentences: the answer to "why did it not run?"."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from rhythms.model.catchup import skip_allowance
from rhythms.model.edits import RHYTHM, Action
from rhythms.model.eras import Era, EraState, Ticks, era_at, eras_of, ticks_of_runs
from rhythms.model.formats import span
from rhythms.model.instance import State, decode_schedule
from rhythms.model.rhythm import Catchup, Policy, decode_policy
from rhythms.model.signal import Cause
from rhythms.ops.lookup import find_rhythm
from rhythms.ops.prune import pruned_until
from rhythms.ops.workers import live_workers
from rhythms.reports.statuses import DeliveryStatus, RhythmStatus, run_record
from rhythms.reports.wording import delivery_in_words, event_in_words, local_time
from rhythms.schedule import RunRecord, from_micros, to_micros
from rhythms.schedule.units import FIRST, LAST
from rhythms.store.store import Store

# Of a long journal, this many events are told from its start, and as many from its end.
TOLD_EVENTS = 10
TOLD_DELIVERIES = 100
# How many records are read on each side of an instant, among which some may be shifts.
NEIGHBOURS = 20

_INSTANT = timedelta(microseconds=1)
_STOPS: dict[str, str] = {
    Action.PAUSE: State.PAUSED,
    Action.QUARANTINE: State.QUARANTINED,
    Action.RETIRE: State.RETIRED,
}
_POLICIES = {
    Catchup.FIRE_ONCE: "fires only the latest of the ticks that are owed",
    Catchup.COALESCE: "sends one signal for all the ticks that are owed",
    Catchup.SKIP: "drops a tick that is more than {grace} late",
    Catchup.ALL: "fires each of the latest {limit:,} ticks that are owed",
}


@dataclass(frozen=True, slots=True)
class Explanation:
    """What became of the tick at `intended_at`, which is None if there is none to tell of."""

    rhythm: str
    intended_at: datetime | None
    signal_id: str | None
    sentences: tuple[str, ...]


def explain_tick(store: Store, name: str, at: datetime | None = None) -> Explanation:
    """The story of the rhythm's latest tick, or of the one that is nearest to `at`."""
    teller = _Teller(store, name)
    tick = teller.latest_tick() if at is None else teller.nearest_tick(at)
    record = None if tick is None else teller.record_of(tick)
    sentences = []
    if tick is None:
        sentences.append(f'"{name}" has had no tick since it was added {teller.added}.')
    else:
        if at is not None and abs(at - tick) >= timedelta(seconds=1):
            sentences.append(f"No tick falls at {teller.time(at)}, so this is the nearest.")
        sentences += teller.unrecorded(tick) if record is None else teller.recorded(tick, record)
    stands_for_it = record is not None and (record.intended_at == tick or record.coalesced)
    signal_id = record.signal_id if record and stands_for_it else None
    if signal_id is not None:
        sentences += teller.deliveries(signal_id)
    return Explanation(name, tick, signal_id, (*sentences, *teller.outlook()))


def _length(duration: timedelta) -> str:
    return span(max(duration // _INSTANT, 0))


class _Teller:
    def __init__(self, store: Store, name: str) -> None:
        self.store = store
        with store.read() as tx:
            self.row = find_rhythm(tx, name)
            self.eras = eras_of(self.row, tx.edits.of(RHYTHM, name))
            self.now = from_micros(tx.now)
            self.live = live_workers(tx)
            self.pruned = pruned_until(tx)
        self.rhythm = rhythm = RhythmStatus.of(self.row)
        self.added = f"at {self.time(rhythm.created_at)}"
        due = rhythm.next_fire_at if rhythm.state == State.ACTIVE else None
        self.owed_since = due if due is not None and due <= self.now else None

    def time(self, instant: datetime) -> str:
        return local_time(instant, self.rhythm.timezone)

    def latest_tick(self) -> datetime | None:
        if self.owed_since is not None:
            owed = (tick for tick in self._ticks_around(self.now) if tick <= self.now)
            return max(owed, default=self.owed_since)
        # A clock that ran ahead may have left records that are later than now.
        return next((each.intended_at for each in self._records(before=self.now + _INSTANT)), None)

    def nearest_tick(self, at: datetime) -> datetime | None:
        recorded = [
            each.intended_at for each in (*self._records(before=at), *self._records(since=at))
        ]
        ticks = recorded + self._ticks_around(at)
        return min(ticks, key=lambda tick: abs(tick - at), default=None)

    def record_of(self, tick: datetime) -> RunRecord | None:
        """The tick's own record, or the later one that accounts for it."""
        ticking = self._era(tick).state in (EraState.TICKING, EraState.UNKNOWN)
        # A run of misses that a wrong clock wrote spans ticks that it does not stand for.
        settled = ticking and to_micros(tick) < (self.row.next_tick or LAST)
        covering = [
            each
            for each in self._records(since=tick)
            if each.intended_at == tick
            or (settled and (each.covers_from or each.intended_at) <= tick)
        ]
        # A backfill has a record of its own, beside the run of misses that it amends.
        return min(covering, key=lambda r: (r.intended_at, r.signal_id is None), default=None)

    def recorded(self, tick: datetime, record: RunRecord) -> Iterator[str]:
        name, acted = self.rhythm.name, self.time(record.actual_at)
        if record.cause == Cause.RUN_NOW:
            yield f'"{name}" was fired by hand at {acted}.'
            return
        yield f'"{name}" was due at {self.time(tick)}.'
        if record.cause == Cause.BACKFILL:
            yield f"A backfill fired it at {acted}."
            return
        late = _length(record.actual_at - tick)
        if record.cause == Cause.TICK and not record.was_catchup:
            policy = self._policy_at(record.actual_at)
            jitter = ", which includes its jitter" if policy and policy.jitter else ""
            yield f"An engine was up, and fired it on time, {late} later{jitter}."
            return
        if record.note is not None:
            yield f"It had not fired by {acted}, when {record.note}."
        else:
            yield self._presence(tick)
            yield f"An engine came to it at {acted}, {late} late."
            yield self._policy(tick, record)
        if record.signal_id is None or (record.intended_at != tick and not record.coalesced):
            others = record.missed_count - 1
            yield "So it was missed" + (f", with {others:,} more." if others > 0 else ".")
            if record.signal_id is not None:
                yield f"The tick of {self.time(record.intended_at)} fired instead."
        elif record.intended_at != tick:
            yield f"So the signal for {self.time(record.intended_at)} stands for it."
        else:
            fate = "coalesced into it" if record.coalesced else "missed"
            count = record.missed_count
            earlier = "1 earlier tick was" if count == 1 else f"{count:,} earlier ticks were"
            yield "So it fired late" + (f", and {earlier} {fate}." if count else ".")

    def unrecorded(self, tick: datetime) -> Iterator[str]:
        rhythm, when = self.rhythm, self.time(tick)
        era = self._era(tick)
        if era.state in (EraState.STOPPED, EraState.ABSENT) and tick > rhythm.created_at:
            yield from self._stopped(tick, era)
        elif tick > self.now:
            yield f"The tick of {when} is still to come, in {_length(tick - self.now)}."
        elif tick <= rhythm.created_at:
            yield f'"{rhythm.name}" did not exist at {when}: it was added {self.added}.'
        elif self.owed_since is not None and tick >= self.owed_since - (rhythm.jitter or _INSTANT):
            yield f'"{rhythm.name}" was due at {when}, and has not been fired yet.'
            yield self._presence(tick)
            yield self._policy(tick, None)
        elif rhythm.jitter and rhythm.state == State.ACTIVE and self.now < tick + rhythm.jitter:
            yield f"The tick of {when} is being delayed by its jitter."
        elif self.pruned is not None and to_micros(tick) <= self.pruned:
            until = self.time(from_micros(self.pruned))
            yield f"Nothing is known of {when}, as history up to {until} has been pruned."
        else:
            yield (
                f'No tick of "{rhythm.name}" is recorded at {when}, nor are its edits of that '
                "time: it may have been paused, or on another schedule."
            )

    def deliveries(self, signal_id: str) -> Iterator[str]:
        zone = self.rhythm.timezone
        with self.store.read() as tx:
            rows = tx.listings.deliveries(TOLD_DELIVERIES, None, None, None, signal_id, None, None)
            signal = tx.listings.signal(signal_id)
        if signal is not None and not rows:
            yield f'No receptor was listening for its signal "{signal.name}", so nothing ran.'
        for delivery in map(DeliveryStatus.of, reversed(rows)):
            with self.store.read() as tx:
                journal = tx.events.of(delivery.id)
            who = f'"{delivery.receptor}"'
            yield f"Its signal went to the {delivery.kind} {who}, as delivery {delivery.id}."
            told = [
                f"At {self.time(event.at)}, {words}."
                for event in journal
                if (words := event_in_words(delivery, event, zone))
            ]
            if (untold := len(told) - 2 * TOLD_EVENTS) > 1:
                told[TOLD_EVENTS:-TOLD_EVENTS] = [f"Then came {untold:,} more such events."]
            yield from told
            yield f"{who} {delivery_in_words(delivery, zone)}."

    def outlook(self) -> Iterator[str]:
        rhythm = self.rhythm
        if rhythm.state == State.PAUSED:
            end = self.time(rhythm.paused_until) if rhythm.paused_until else "it is resumed"
            yield f"The rhythm is paused until {end}."
        elif rhythm.state == State.QUARANTINED:
            yield f"The rhythm is quarantined until it is resumed: {rhythm.reason}."
        elif rhythm.state == State.RETIRED:
            yield "The rhythm is retired, as its template is gone."
        elif rhythm.next_fire_at is None:
            yield "The rhythm has no tick left."
        elif self.owed_since is None:
            yield f"The next fire is due at {self.time(rhythm.next_fire_at)}."
        if not self.live:
            yield "No engine is running now."

    def _presence(self, tick: datetime) -> str:
        instant = to_micros(tick)
        with self.store.read() as tx:
            spans = tx.workers.around(instant, instant, 1)
        # A live engine's span reaches past the last renewal of its lease.
        up = spans or [each for each in self.live if each.started_at <= instant]
        if not up:
            return "No engine was up then: none was running, or its machine was asleep."
        return f"An engine was up then, on {up[0].host}, but it was held up or could not fire."

    def _stopped(self, tick: datetime, era: Era) -> Iterator[str]:
        state = era.rhythm.state
        has, tense = ("has", "is") if tick > self.now else ("had", "was")
        why = f" ({era.rhythm.reason})" if state == State.QUARANTINED else ""
        yield f'"{self.rhythm.name}" {has} no tick at {self.time(tick)}: it {tense} {state}{why}.'
        earlier = (each.began_with for each in reversed(self.eras) if each.after <= era.after)
        if stop := next((e for e in earlier if e and _STOPS.get(e.action) == state), None):
            yield f"It was {state} at {self.time(from_micros(stop.at))}, by {stop.author}."
        yield "Such time is not missed, and is not replayed."

    def _policy(self, tick: datetime, record: RunRecord | None) -> str:
        decided_at = record.actual_at if record else self.now + _INSTANT
        policy = self._policy_at(decided_at)
        if policy is None:
            return "Its catch-up policy of that time is not known."
        window = policy.catchup_window
        if window is not None and (decided_at - tick) // _INSTANT > window:
            return f"Its catchup_window drops a tick that is older than {span(window)}."
        allowance = policy.on_time_within
        with suppress(ValueError, LookupError, TypeError):
            schedule = decode_schedule(self._era(decided_at).rhythm.schedule)
            allowance = skip_allowance(policy, schedule, to_micros(tick))
        words = _POLICIES[policy.catchup].format(grace=span(allowance), limit=policy.catchup_limit)
        return f"Its catch-up policy {'was' if record else 'is'} {policy.catchup}, which {words}."

    def _policy_at(self, instant: datetime) -> Policy | None:
        era = self._era(instant)
        with suppress(ValueError, LookupError, TypeError):
            return None if era.state is EraState.UNKNOWN else decode_policy(era.rhythm.policy)
        return None

    def _era(self, instant: datetime) -> Era:
        return era_at(self.eras, to_micros(instant))

    def _ticks_around(self, at: datetime) -> list[datetime]:
        """Ticks near `at` that have no record of their own, each by the schedule of its time."""
        instant, next_tick = to_micros(at), self.row.next_tick
        with self.store.read() as tx:
            runs = tx.signals.misses_of(self.row.id, instant, NEIGHBOURS)
        spans: list[Ticks] = []
        with suppress(ValueError, LookupError, TypeError):
            spans += ticks_of_runs(runs, self.eras)
        for era in self.eras:
            if era.state is not EraState.TICKING:
                spans += era.ticks()
            elif self.pruned is not None and era.after < self.pruned:
                spans += [each.within(FIRST, self.pruned) for each in era.ticks()]
        found = [tick for each in spans for tick in each.around(instant)]
        if next_tick is not None:
            to_come = (each.within(next_tick, LAST) for each in self.eras[-1].ticks())
            found += [next_tick, *(tick for each in to_come for tick in each.around(instant))]
        return [from_micros(tick) for tick in found]

    def _records(
        self, *, since: datetime | None = None, before: datetime | None = None
    ) -> list[RunRecord]:
        """The fires and misses on one side of an instant, the nearest first."""
        low, high = (None if each is None else to_micros(each) for each in (since, before))
        with self.store.read() as tx:
            rows = tx.listings.history(self.row.id, NEIGHBOURS, low, high, since is not None)
        return [run_record(row) for row in rows if row.cause != Cause.SHIFT]
