"""A tick's story in plain sentences: the answer to "why did it not run?"."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from rhythms.app.context import micros
from rhythms.app.statuses import RhythmStatus
from rhythms.app.wording import delivery_in_words, event_in_words, local_time
from rhythms.engine.presence import live_workers
from rhythms.engine.report import span
from rhythms.engine.upkeep import pruned_until
from rhythms.model.instance import State
from rhythms.model.rhythm import Catchup
from rhythms.model.signal import Cause
from rhythms.schedule import RunRecord, from_micros, to_micros

if TYPE_CHECKING:
    from rhythms.app.engine import Engine

# Of a long journal, this many events are told from its start, and as many from its end.
TOLD_EVENTS = 10
# How many records are read on each side of an instant, among which some may be shifts.
NEIGHBOURS = 20

_INSTANT = timedelta(microseconds=1)
_POLICIES = {
    Catchup.FIRE_ONCE: "fires only the latest of the ticks that are owed",
    Catchup.COALESCE: "sends one signal for all the ticks that are owed",
    Catchup.SKIP: "drops a tick that is more than {grace} late",
    Catchup.ALL: "fires each of the latest {limit:,} ticks that are owed",
}


@dataclass(frozen=True, slots=True)
class Story:
    """What became of the tick at `intended_at`, which is None if there is none to tell of."""

    rhythm: str
    intended_at: datetime | None
    signal_id: str | None
    sentences: tuple[str, ...]


def tell_story(engine: "Engine", name: str, at: datetime | None = None) -> Story:
    """The story of the rhythm's latest tick, or of the one that is nearest to `at`."""
    teller = _Teller(engine, engine.rhythms.get(name))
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
    return Story(name, tick, signal_id, (*sentences, *teller.outlook()))


def _length(duration: timedelta) -> str:
    return span(max(duration // _INSTANT, 0))


class _Teller:
    def __init__(self, engine: "Engine", rhythm: RhythmStatus) -> None:
        self.engine = engine
        self.rhythm = rhythm
        with engine.context.read() as tx:
            self.now = from_micros(tx.now)
            self.live = live_workers(tx)
            self.pruned = pruned_until(tx)
        self.added = f"at {self.time(rhythm.created_at)}"
        due = rhythm.next_fire_at if rhythm.state == State.ACTIVE else None
        self.owed_since = due if due is not None and due <= self.now else None

    def time(self, instant: datetime) -> str:
        return local_time(instant, self.rhythm.timezone)

    def latest_tick(self) -> datetime | None:
        if self.owed_since is not None:
            return self._ticks_around(self.now)[0] or self.owed_since
        return next((each.intended_at for each in self._records(None)), None)

    def nearest_tick(self, at: datetime) -> datetime | None:
        micros(at, "at")
        # History goes first, since the schedule may have changed after it was written.
        recorded = [each.intended_at for each in (*self._records(at), *self._records_from(at))]
        ticks = [tick for tick in (*recorded, *self._ticks_around(at)) if tick is not None]
        return min(ticks, key=lambda tick: abs(tick - at), default=None)

    def record_of(self, tick: datetime) -> RunRecord | None:
        """The tick's own record, or the later one that accounts for it."""
        covering = [r for r in self._records_from(tick) if (r.covers_from or r.intended_at) <= tick]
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
            jitter = ", which includes its jitter" if self.rhythm.jitter else ""
            yield f"An engine was up, and fired it on time, {late} later{jitter}."
            return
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
        if tick > self.now:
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
                f'"{rhythm.name}" had no tick at {when}: it was paused, quarantined or retired '
                "then, or on another schedule. Such time is not missed, and is not replayed."
            )

    def deliveries(self, signal_id: str) -> Iterator[str]:
        zone = self.rhythm.timezone
        deliveries = self.engine.deliveries.list(signal_id=signal_id)
        if not deliveries:
            signal = self.engine.signals.get(signal_id).name
            yield f'No receptor was listening for its signal "{signal}", so nothing ran.'
        for delivery in reversed(deliveries):
            who = f'"{delivery.receptor}"'
            yield f"Its signal went to the {delivery.kind} {who}, as delivery {delivery.id}."
            told = [
                f"At {self.time(event.at)}, {words}."
                for event in self.engine.deliveries.journal(delivery.id)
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
        with self.engine.context.read() as tx:
            spans = tx.workers.around(instant, instant, 1)
        # A live engine's span reaches past the last renewal of its lease.
        up = spans or [each for each in self.live if each.started_at <= instant]
        if not up:
            return "No engine was up then: none was running, or its machine was asleep."
        return f"An engine was up then, on {up[0].host}, but it was held up or could not fire."

    def _policy(self, tick: datetime, record: RunRecord | None) -> str:
        rhythm = self.rhythm
        window = rhythm.catchup_window
        if window is not None and (record.actual_at if record else self.now) - tick > window:
            return f"Its catchup_window drops a tick that is older than {_length(window)}."
        rule = _POLICIES[Catchup(rhythm.catchup)]
        words = rule.format(grace=_length(rhythm.grace), limit=rhythm.catchup_limit)
        return f"Its catch-up policy is {rhythm.catchup}, which {words}."

    def _ticks_around(self, at: datetime) -> list[datetime | None]:
        schedule = self.rhythm.schedule
        if schedule is None or schedule.follows_last_run:
            return [self.owed_since, self.rhythm.next_fire_at]
        instant = to_micros(at)
        ticks = schedule.previous_micros(instant + 1), schedule.next_micros(instant)
        return [None if tick is None else from_micros(tick) for tick in ticks]

    def _records(self, before: datetime | None) -> list[RunRecord]:
        page = self.engine.rhythms.history(self.rhythm.name, NEIGHBOURS, before=before)
        return [each for each in page if each.cause != Cause.SHIFT]

    def _records_from(self, since: datetime) -> list[RunRecord]:
        name = self.rhythm.name
        page = self.engine.rhythms.history(name, NEIGHBOURS, since=since, oldest_first=True)
        return [each for each in page if each.cause != Cause.SHIFT]
