"""What became of a tick, in plain sentences: the answer to "why did it not run?"."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from rhythms.model.catchup import skip_allowance
from rhythms.model.edits import Action
from rhythms.model.eras import Era, EraState
from rhythms.model.formats import span
from rhythms.model.instance import State, decode_schedule
from rhythms.model.rhythm import Catchup
from rhythms.model.signal import Cause, called
from rhythms.reports.tick_history import MICROSECOND, TickHistory
from rhythms.reports.waiting import delivery_statuses
from rhythms.reports.wording import delivery_in_words, event_in_words, local_time
from rhythms.schedule import RunRecord, from_micros, to_micros
from rhythms.store.store import Store

# Of a long journal, this many events are shown from its start, and as many from its end.
SHOWN_EVENTS = 10
SHOWN_DELIVERIES = 100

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
    """Explain the rhythm's latest tick, or the one that is nearest to `at`."""
    explainer = _Explainer(store, name)
    tick = explainer.latest_tick() if at is None else explainer.nearest_tick(at)
    record = None if tick is None else explainer.record_of(tick)
    sentences = []
    if tick is None:
        added = explainer.time(explainer.rhythm.created_at)
        sentences.append(f'"{name}" has had no tick since it was added at {added}.')
    else:
        if at is not None and abs(at - tick) >= timedelta(seconds=1):
            sentences.append(f"No tick falls at {explainer.time(at)}, so this is the nearest.")
        sentences += (
            explainer.unrecorded(tick) if record is None else explainer.recorded(tick, record)
        )
    stands_for_it = record is not None and (record.intended_at == tick or record.coalesced)
    signal_id = record.signal_id if record and stands_for_it else None
    if signal_id is not None:
        sentences += explainer.deliveries(signal_id)
    return Explanation(name, tick, signal_id, (*sentences, *explainer.outlook()))


def _length(duration: timedelta) -> str:
    return span(max(duration // MICROSECOND, 0))


class _Explainer(TickHistory):
    """Puts a tick's history into sentences."""

    def time(self, instant: datetime) -> str:
        return local_time(instant, self.rhythm.timezone)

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
            policy = self.policy_at(record.actual_at)
            jitter = ", which includes its jitter" if policy and policy.jitter else ""
            yield f"An engine was up, and fired it on time, {late} later{jitter}."
            return
        if record.note is not None:
            yield f"It had not fired by {acted}, when {record.note}."
        else:
            yield self._was_an_engine_up(tick)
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
        era = self.era(tick)
        if era.state in (EraState.STOPPED, EraState.ABSENT) and tick > rhythm.created_at:
            yield from self._stopped(tick, era)
        elif tick > self.now:
            yield f"The tick of {when} is still to come, in {_length(tick - self.now)}."
        elif tick <= rhythm.created_at:
            added = self.time(rhythm.created_at)
            yield f'"{rhythm.name}" did not exist at {when}: it was added at {added}.'
        elif self.owed_since is not None and tick >= self.owed_since - (
            rhythm.jitter or MICROSECOND
        ):
            yield f'"{rhythm.name}" was due at {when}, and has not been fired yet.'
            yield self._was_an_engine_up(tick)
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
            rows = tx.listings.deliveries(SHOWN_DELIVERIES, None, None, None, signal_id, None, None)
            signal, deliveries = tx.listings.signal(signal_id), delivery_statuses(tx, rows)
        if signal is not None and not rows:
            if name := called(signal.name):
                yield f'No task was called "{name}", so nothing ran.'
            else:
                yield f'No receptor was listening for its signal "{signal.name}", so nothing ran.'
        for delivery in reversed(deliveries):
            with self.store.read() as tx:
                journal = tx.events.of(delivery.id)
            who = f'"{delivery.receptor}"'
            verb = "It called" if called(delivery.signal) else "Its signal went to"
            yield f"{verb} the {delivery.kind} {who}, as delivery {delivery.id}."
            told = [
                f"At {self.time(event.at)}, {words}."
                for event in journal
                if (words := event_in_words(delivery, event, zone))
            ]
            if (untold := len(told) - 2 * SHOWN_EVENTS) > 1:
                told[SHOWN_EVENTS:-SHOWN_EVENTS] = [f"Then came {untold:,} more such events."]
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

    def _was_an_engine_up(self, tick: datetime) -> str:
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
        decided_at = record.actual_at if record else self.now + MICROSECOND
        policy = self.policy_at(decided_at)
        if policy is None:
            return "Its catch-up policy of that time is not known."
        window = policy.catchup_window
        if window is not None and (decided_at - tick) // MICROSECOND > window:
            return f"Its catchup_window drops a tick that is older than {span(window)}."
        allowance = policy.on_time_within
        with suppress(ValueError, LookupError, TypeError):
            schedule = decode_schedule(self.era(decided_at).rhythm.schedule)
            allowance = skip_allowance(policy, schedule, to_micros(tick))
        words = _POLICIES[policy.catchup].format(grace=span(allowance), limit=policy.catchup_limit)
        return f"Its catch-up policy {'was' if record else 'is'} {policy.catchup}, which {words}."
