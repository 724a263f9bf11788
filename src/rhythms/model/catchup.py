"""What a due rhythm fires. On time, after a restart or after a clock jump: it is one decision."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from rhythms.model.ids import derived_id, random_id
from rhythms.model.instance import Instance, decode_schedule
from rhythms.model.jitter import delayed, due_at
from rhythms.model.rhythm import Catchup, Policy, decode_policy
from rhythms.model.signal import Cause, Fire, Overlap
from rhythms.schedule import Schedule
from rhythms.schedule.instants import Micros

_TICK = Cause.TICK.value
# Where each tick is meant to count, none may displace another.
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
    # The latest that is accounted for, if any is now.
    last_tick: Micros | None
    fired: int


class _Unsignalled:
    """A schedule without the ticks that a clock which ran ahead has already fired."""

    def __init__(self, schedule: Schedule, signalled: Collection[Micros]) -> None:
        self.follows_last_run = schedule.follows_last_run
        self._schedule = schedule
        self._spent = {tick for tick in signalled if is_tick(schedule, tick)}

    def next_micros(self, after: Micros) -> Micros | None:
        return self._skip(self._schedule.next_micros, after)

    def previous_micros(self, before: Micros) -> Micros | None:
        return self._skip(self._schedule.previous_micros, before)

    def count_micros(self, after: Micros, until: Micros) -> int:
        spent = sum(after < tick <= until for tick in self._spent)
        return self._schedule.count_micros(after, until) - spent

    def _skip(self, step: Callable[[Micros], Micros | None], start: Micros) -> Micros | None:
        tick = step(start)
        while tick is not None and tick in self._spent:
            tick = step(tick)
        return tick


Ticks = Schedule | _Unsignalled


def plan(
    deployment: str,
    rhythm: Due,
    now: Micros,
    signalled: Collection[Micros] = (),
    *,
    missing_all: bool = False,
) -> tuple[list[Fire], Advance]:
    """Account for each of the rhythm's due ticks exactly once, and say where it goes on from."""
    whole = decode_schedule(rhythm.schedule)
    policy = decode_policy(rhythm.policy)
    name, first, jitter = rhythm.name, rhythm.next_tick, policy.jitter
    schedule: Ticks = whole
    if signalled:
        schedule = _Unsignalled(whole, signalled)
        if first is not None and first in signalled:
            first = schedule.next_micros(first)

    ready_at = due_at(deployment, name, first, whole, jitter)
    if first is None or ready_at is None or ready_at > now:
        return [], Advance(rhythm.id, first, ready_at, None, 0)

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
        fires = [_misses(rhythm, schedule, first, latest, now)]
    elif latest == first and late <= policy.grace:
        fires = [tick_fire(deployment, rhythm, policy, first)]
    else:
        fires = _catch_up(deployment, rhythm, schedule, policy, first, latest, late, now)
    next_due = due_at(deployment, name, following, whole, jitter)
    return fires, Advance(rhythm.id, following, next_due, latest, int(fires[-1].name is not None))


def tick_fire(deployment: str, rhythm: Due, policy: Policy, tick: Micros) -> Fire:
    """The signal of one tick. Catch-up, run-now and backfill all start from it."""
    return Fire(
        derived_id(deployment, "tick", rhythm.name, tick),
        rhythm.signal,
        _TICK,
        tick,
        _OVERLAP[policy.catchup],
        rhythm.id,
        rhythm.name,
    )


def is_tick(schedule: Schedule, instant: Micros) -> bool:
    """Whether `instant` is one of the schedule's ticks."""
    return schedule.next_micros(instant - 1) == instant


def _catch_up(
    deployment: str,
    rhythm: Due,
    schedule: Ticks,
    policy: Policy,
    first: Micros,
    latest: Micros,
    late: int,
    now: Micros,
) -> list[Fire]:
    window = policy.catchup_window
    too_old = window is not None and late > window
    if too_old or (policy.catchup is Catchup.SKIP and late > policy.grace):
        return [_misses(rhythm, schedule, first, latest, now)]

    def signal(tick: Micros, missed: int = 0) -> Fire:
        return tick_fire(deployment, rhythm, policy, tick)._replace(
            was_catchup=1,
            missed_count=missed,
            missed_from=first if missed else None,
            schedule=rhythm.schedule if missed else None,
        )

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
        missed = _misses(
            rhythm, schedule, first, _last_tick_until(schedule, oldest - 1, first), now
        )
        return [missed, covering._replace(accounted=missed.missed_count)]
    return [signal(latest, earlier)]


def _misses(rhythm: Due, schedule: Ticks, first: Micros, last: Micros, now: Micros) -> Fire:
    return Fire(
        random_id(now),
        None,
        Cause.MISSED,
        last,
        rhythm_id=rhythm.id,
        rhythm=rhythm.name,
        payload="{}",
        missed_count=1 + (schedule.count_micros(first, last) if last > first else 0),
        missed_from=first,
        schedule=rhythm.schedule,
    )


def _last_tick_until(schedule: Ticks, instant: Micros, first: Micros) -> Micros:
    # The stored tick is owed even where the schedule has since moved away from it.
    tick = schedule.previous_micros(instant + 1)
    return first if tick is None else max(tick, first)
