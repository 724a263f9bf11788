"""Decides what a due rhythm fires, whether it is on time, or late after a restart or clock jump."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from rhythms.model.clock import MINUTE
from rhythms.model.ids import derived_id, random_id
from rhythms.model.instance import Instance, decode_schedule
from rhythms.model.jitter import delayed, due_at
from rhythms.model.rhythm import Catchup, Policy, decode_policy
from rhythms.model.signal import Cause, Fire, Overlap
from rhythms.schedule import Schedule
from rhythms.schedule.instants import Micros

# The latest that a tick may still fire under `skip` when no grace is stated.
LONGEST_SKIP_ALLOWANCE = 15 * MINUTE

_TICK = Cause.TICK.value
_MISSED = Cause.MISSED.value
# The default overlap policy. Under `coalesce` and `all` every signal matters, so they queue.
_OVERLAP = {
    Catchup.FIRE_ONCE: Overlap.LATEST.value,
    Catchup.SKIP: Overlap.LATEST.value,
    Catchup.COALESCE: Overlap.QUEUE.value,
    Catchup.ALL: Overlap.QUEUE.value,
}


class Due(NamedTuple):
    """As much of a due rhythm's row as firing needs."""

    id: int
    name: str
    signal: str
    schedule: str
    policy: str
    next_tick: Micros | None

    @classmethod
    def of(cls, instance: Instance) -> "Due":
        assert instance.id is not None
        return cls(
            instance.id,
            instance.name,
            instance.signal,
            instance.schedule,
            instance.policy,
            instance.next_tick,
        )


class Advance(NamedTuple):
    """A rhythm's position after a fire. `fired` is 1 if a signal went out."""

    id: int
    next_tick: Micros | None
    due_at: Micros | None
    # The latest tick that this fire accounts for, or None if no tick was due.
    last_tick: Micros | None
    fired: int


class _Unsignalled:
    """A schedule without the ticks that a clock which ran ahead has already fired."""

    def __init__(self, schedule: Schedule, signalled: Collection[Micros]) -> None:
        self.follows_last_run = schedule.follows_last_run
        self._schedule = schedule
        self._fired = {tick for tick in signalled if is_tick(schedule, tick)}

    def next_micros(self, after: Micros) -> Micros | None:
        return self._skip(self._schedule.next_micros, after)

    def previous_micros(self, before: Micros) -> Micros | None:
        return self._skip(self._schedule.previous_micros, before)

    def count_micros(self, after: Micros, until: Micros) -> int:
        already_fired = sum(after < tick <= until for tick in self._fired)
        return self._schedule.count_micros(after, until) - already_fired

    def _skip(self, step: Callable[[Micros], Micros | None], start: Micros) -> Micros | None:
        tick = step(start)
        while tick is not None and tick in self._fired:
            tick = step(tick)
        return tick


Ticks = Schedule | _Unsignalled


class _Entry(NamedTuple):
    """A row of history, before it has an id: `tick`'s signal, or a run of misses up to it."""

    tick: Micros
    signalled: bool = True
    was_catchup: int = 0
    missed_count: int = 0
    missed_from: Micros | None = None
    accounted: int = 0
    coalesced: int = 0


class _Decision(NamedTuple):
    """What fires. It is the same for all rhythms with one schedule, policy and next tick."""

    entries: Sequence[_Entry]
    overlap: str
    next_tick: Micros | None
    due_at: Micros | None
    last_tick: Micros | None
    fired: int


DecisionCache = dict[tuple[str, str, Micros | None], _Decision]


def plan(
    deployment: str,
    rhythm: Due,
    now: Micros,
    signalled: Collection[Micros] = (),
    *,
    missing_all: bool = False,
    cache: DecisionCache | None = None,
) -> tuple[list[Fire], Advance]:
    """Account for each of the rhythm's due ticks exactly once, and return its new position.

    `signalled` are ticks that a wrong clock has fired already. `missing_all` records every due tick
    as missed. The rhythms of a batch share `cache`, so that equal ones are decided once.
    """
    case = rhythm.schedule, rhythm.policy, rhythm.next_tick
    if cache is None or signalled:
        cache = {}
    decision = cache.get(case)
    if decision is None:
        policy = decode_policy(rhythm.policy)
        decision = _decide(deployment, rhythm, policy, now, signalled, missing_all)
        if not policy.jitter:
            cache[case] = decision
    entries, overlap, next_tick, next_due, last_tick, fired = decision
    fires = [_fire(deployment, rhythm, overlap, entry, now) for entry in entries]
    return fires, Advance(rhythm.id, next_tick, next_due, last_tick, fired)


def tick_fire(deployment: str, rhythm: Due, policy: Policy, tick: Micros) -> Fire:
    """The signal of one tick, from which run-now and backfill start."""
    return _fire(deployment, rhythm, _OVERLAP[policy.catchup], _Entry(tick), tick)


def is_tick(schedule: Schedule, instant: Micros) -> bool:
    """Whether `instant` is one of the schedule's ticks."""
    return schedule.next_micros(instant - 1) == instant


def skip_allowance(policy: Policy, schedule: Ticks, tick: Micros) -> int:
    """How late `tick` may be and still fire under `skip`.

    With no stated grace it is a tenth of the time to the next tick, so that a reboot does not cost
    a nightly run, while a frequent job still waits for its next.
    """
    if policy.grace is not None:
        return policy.grace
    following = schedule.next_micros(tick)
    tenth = LONGEST_SKIP_ALLOWANCE if following is None else (following - tick) // 10
    return max(policy.on_time_within, min(tenth, LONGEST_SKIP_ALLOWANCE))


def _decide(
    deployment: str,
    rhythm: Due,
    policy: Policy,
    now: Micros,
    signalled: Collection[Micros],
    missing_all: bool,
) -> _Decision:
    whole = decode_schedule(rhythm.schedule)
    name, first, jitter = rhythm.name, rhythm.next_tick, policy.jitter
    overlap = _OVERLAP[policy.catchup]
    schedule: Ticks = whole
    if signalled:
        schedule = _Unsignalled(whole, signalled)
        if first is not None and first in signalled:
            first = schedule.next_micros(first)

    ready_at = due_at(deployment, name, first, whole, jitter)
    if first is None or ready_at is None or ready_at > now:
        return _Decision((), overlap, first, ready_at, None, 0)

    latest = first
    following = schedule.next_micros(now if schedule.follows_last_run else first)
    if following is not None and following <= now:
        latest = _last_tick_until(schedule, now, first)
        if delayed(deployment, name, latest, whole, jitter) > now:
            latest = _last_tick_until(schedule, latest - 1, first)
        following = schedule.next_micros(latest)
        ready_at = delayed(deployment, name, latest, whole, jitter)

    late = now - ready_at
    if missing_all:
        entries = [_misses(schedule, first, latest)]
    elif latest == first and late <= policy.on_time_within:
        entries = [_Entry(first)]
    else:
        entries = _catch_up(schedule, policy, first, latest, late, now)
    next_due = due_at(deployment, name, following, whole, jitter)
    return _Decision(entries, overlap, following, next_due, latest, int(entries[-1].signalled))


def _catch_up(
    schedule: Ticks, policy: Policy, first: Micros, latest: Micros, late: int, now: Micros
) -> list[_Entry]:
    window = policy.catchup_window
    too_old = window is not None and late > window
    skipped = policy.catchup is Catchup.SKIP and late > skip_allowance(policy, schedule, latest)
    if too_old or skipped:
        return [_misses(schedule, first, latest)]

    def signal(tick: Micros, missed: int = 0) -> _Entry:
        since = first if missed else None
        return _Entry(tick, was_catchup=1, missed_count=missed, missed_from=since)

    earlier = schedule.count_micros(first, latest) if latest > first else 0
    oldest = first
    if window is not None and first < now - window:
        oldest = min(schedule.next_micros(now - window - 1) or latest, latest)

    if policy.catchup is Catchup.ALL:
        ticks = [latest]
        while len(ticks) < policy.catchup_limit and ticks[-1] > oldest:
            ticks.append(_last_tick_until(schedule, ticks[-1] - 1, first))
        start, *rest = reversed(ticks)
        return [signal(start, earlier - len(rest)), *map(signal, rest)]
    if policy.catchup is Catchup.COALESCE:
        covering = signal(latest, earlier)._replace(coalesced=1, missed_from=oldest)
        if oldest == first:
            return [covering]
        missed = _misses(schedule, first, _last_tick_until(schedule, oldest - 1, first))
        return [missed, covering._replace(accounted=missed.missed_count)]
    return [signal(latest, earlier)]


def _misses(schedule: Ticks, first: Micros, last: Micros) -> _Entry:
    count = 1 + (schedule.count_micros(first, last) if last > first else 0)
    return _Entry(last, signalled=False, missed_count=count, missed_from=first)


def _fire(deployment: str, rhythm: Due, overlap: str, entry: _Entry, now: Micros) -> Fire:
    tick, signalled, was_catchup, missed_count, missed_from, accounted, coalesced = entry
    # By position, which takes half the time of keywords: a burst does this for every tick.
    return Fire(
        derived_id(deployment, "tick", rhythm.name, tick) if signalled else random_id(now),
        rhythm.signal if signalled else None,
        _TICK if signalled else _MISSED,
        tick,
        overlap,
        rhythm.id,
        rhythm.name,
        None,
        None if signalled else "{}",
        was_catchup,
        missed_count,
        missed_from,
        rhythm.schedule if missed_count else None,
        accounted,
        coalesced,
    )


def _last_tick_until(schedule: Ticks, instant: Micros, first: Micros) -> Micros:
    # The stored tick is still due even if the schedule has changed and no longer includes it.
    tick = schedule.previous_micros(instant + 1)
    return first if tick is None else max(tick, first)
