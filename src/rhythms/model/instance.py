"""A rhythm as it lives in the database, and the pure edits that change it."""

import json
from contextlib import suppress
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from rhythms.calendars import schedule_from_json
from rhythms.model.entrainment import nearest_tick, shift_phase
from rhythms.model.errors import Conflict, InvalidInput
from rhythms.model.jitter import due_at
from rhythms.model.rhythm import Policy, Rhythm, decode_policy
from rhythms.schedule import Every, Schedule
from rhythms.schedule.instants import Micros, format_local, from_micros


class State(StrEnum):
    """Where a rhythm stands. Only an active one has ticks."""

    ACTIVE = "active"
    PAUSED = "paused"
    QUARANTINED = "quarantined"
    COMPLETED = "completed"
    RETIRED = "retired"


class Instance(NamedTuple):
    """A rhythm's row. Schedules, the policy and the payload are JSON text."""

    deployment: str
    name: str
    # The template owns the definition. The origin is None where the API made it.
    origin: str | None
    declared: str
    policy: str
    signal: str
    payload: str
    created_at: Micros
    updated_at: Micros
    # The engine owns the position. `schedule` is the one in force: retimed, shifted and anchored.
    schedule: str
    next_tick: Micros | None
    # When the engine next looks at the row: the tick after jitter, or the end of a pause.
    due_at: Micros | None
    state: str
    # When to see whether anything has succeeded, under `expect_success_within`.
    check_at: Micros | None = None
    cue: str | None = None
    id: int | None = None
    # The latest tick that is accounted for. No edit brings it or an earlier one back.
    last_tick: Micros | None = None
    last_fired_at: Micros | None = None
    reason: str | None = None
    # The operator owns the retime.
    override: str | None = None
    # The seconds by which cues have moved the phase, and when the last that counted came.
    shift: int = 0
    cued_at: Micros | None = None
    # During a retime, the template's schedule on the grid that it had, for a reset to return to.
    anchored: str | None = None


@lru_cache(maxsize=16_384)
def decode_schedule(text: str) -> Schedule:
    """The schedule that a rhythm's row holds."""
    return schedule_from_json(json.loads(text))


@lru_cache(maxsize=16_384)
def encode_schedule(schedule: Schedule, default_zone: str = "UTC") -> str:
    """`schedule` as it is stored, which always names its zone."""
    return json.dumps(schedule.in_zone(default_zone).to_json(), separators=(",", ":"))


def created(
    deployment: str, template: Rhythm, origin: str | None, zone: str, now: Micros
) -> Instance:
    """The instance of a template that is new."""
    declared = encode_schedule(template.schedule, zone)
    policy = decode_policy(template.policy_json)
    schedule, tick = _first_tick(declared, now)
    return Instance(
        deployment,
        template.name,
        origin,
        declared,
        template.policy_json,
        template.signal or template.name,
        template.payload_json,
        now,
        now,
        schedule,
        tick,
        due_at(deployment, template.name, tick, decode_schedule(schedule), policy.jitter),
        State.COMPLETED if tick is None else State.ACTIVE,
        _first_check(policy, now),
        policy.entrainment.signal if policy.entrainment else None,
    )


def is_unchanged(instance: Instance, template: Rhythm, zone: str) -> bool:
    """Whether `instance` already is what `template` declares."""
    return (
        instance.state != State.RETIRED
        and instance.declared == encode_schedule(template.schedule, zone)
        and instance.policy == template.policy_json
        and instance.signal == (template.signal or template.name)
        and instance.payload == template.payload_json
    )


def revised(instance: Instance, fresh: Instance, now: Micros) -> Instance:
    """`instance` under the changed template from which `fresh` was created.

    A pause survives. So do a retime and the next tick, unless the template's own schedule changed.
    """
    changed = instance._replace(
        origin=fresh.origin,
        declared=fresh.declared,
        policy=fresh.policy,
        signal=fresh.signal,
        payload=fresh.payload,
        cue=fresh.cue,
        check_at=fresh.check_at and min(fresh.check_at, instance.check_at or fresh.check_at),
        updated_at=now,
    )
    if instance.state == State.RETIRED:
        state = State.PAUSED if instance.reason else State.ACTIVE
        changed = changed._replace(state=state, reason=None)
    if _what_decides_ticks(instance.declared) != _what_decides_ticks(fresh.declared):
        return _rescheduled(changed, fresh.schedule, now)
    if instance.state == State.RETIRED:
        changed = _recounted(changed, now)
    cue = decode_policy(fresh.policy).entrainment
    if cue is not None:
        try:
            cue.check(_stated(changed))
        except InvalidInput:
            # The retime does not fit the new entrainment.
            return reset(changed, now)
    if instance.shift:
        return shifted(changed, cue.clamp(_stated(changed), instance.shift) if cue else 0, now)
    return aimed(changed, changed.next_tick)


def retired(instance: Instance, now: Micros) -> Instance:
    """`instance` once its template has gone. It remembers a pause, in case the template returns."""
    return _stopped(
        instance, State.RETIRED, "paused" if instance.state == State.PAUSED else None, now
    )


def paused(instance: Instance, until: Micros | None, now: Micros) -> Instance:
    """`instance` with no ticks until it is resumed, or until `until`."""
    _refuse_retired(instance, "paused")
    if until is not None and until <= now:
        raise InvalidInput("a pause must end in the future", "until")
    check_at = until and _first_check(decode_policy(instance.policy), until)
    stopped = _stopped(instance, State.PAUSED, None, now)
    return _recounted(stopped._replace(due_at=until, check_at=check_at), now)


def was_paused(instance: Instance) -> bool:
    """Whether it is paused, or was when it was retired."""
    return instance.state == State.PAUSED or (
        instance.state == State.RETIRED and instance.reason is not None
    )


def quarantined(instance: Instance, reason: str, now: Micros) -> Instance:
    """`instance` set aside until it is resumed."""
    return _stopped(instance, State.QUARANTINED, reason, now)


def resumed(instance: Instance, now: Micros) -> Instance:
    """`instance` counting from now, so that nothing is replayed."""
    _refuse_retired(instance, "resumed")
    if instance.state not in (State.PAUSED, State.QUARANTINED):
        return instance
    woken = instance._replace(
        state=State.ACTIVE, reason=None, check_at=_first_check(decode_policy(instance.policy), now)
    )
    try:
        return _recounted(woken, now)
    except (ValueError, LookupError, TypeError):
        # The schedule in force is corrupt, and the template's own may not be.
        return reset(woken, now)


def retimed(instance: Instance, override: str, now: Micros) -> Instance:
    """`instance` on the operator's schedule."""
    _refuse_retired(instance, "retimed")
    if cue := decode_policy(instance.policy).entrainment:
        cue.check(decode_schedule(override))
    schedule, _ = _first_tick(override, now)
    grid = None
    # A retime may be the cure for a template's schedule that cannot be read.
    with suppress(ValueError, LookupError, TypeError):
        grid = _template_grid(instance)
    return _rescheduled(instance, schedule, now, override=override, anchored=grid)


def reset(instance: Instance, now: Micros) -> Instance:
    """`instance` on its template's schedule. An interval returns to the grid that it had."""
    _refuse_retired(instance, "reset")
    return _rescheduled(instance, _in_step(_template_grid(instance), instance.declared, now), now)


def shifted(instance: Instance, shift: int, now: Micros) -> Instance:
    """`instance` with its phase `shift` seconds from the stated one, and still one tick a cycle.

    The next tick moves within its own cycle. If that would put it in the past, it stays.
    """
    schedule = shift_phase(_stated(instance), shift)
    tick = instance.next_tick
    if tick is not None and (moved := nearest_tick(schedule, tick)) > now:
        tick = moved
    changed = instance._replace(schedule=encode_schedule(schedule), shift=shift, updated_at=now)
    return aimed(changed, tick)


def cued(instance: Instance, now: Micros) -> tuple[Instance, str | None]:
    """`instance` after its cue, and the story of the shift if its phase moved."""
    cue, stated = decode_policy(instance.policy).entrainment, _stated(instance)
    if cue is None or not cue.is_first(stated, instance.cued_at, now):
        return instance, None
    heard = instance._replace(cued_at=now)
    shift = cue.pulled(stated, instance.shift, now)
    if shift == instance.shift:
        return heard, None
    moved = shifted(heard, shift, now)
    before, after = (json.loads(each.schedule)["phase"] for each in (heard, moved))
    at = format_local(from_micros(now), stated.timezone)
    return moved, f"{cue.signal} at {at} moved the phase from {before} to {after}"


def rewound(instance: Instance, now: Micros, paused_until: Micros | None) -> Instance:
    """`instance` once a clock that ran ahead has come back to `now`.

    It is paused again if its pause, `paused_until`, ran out only by that clock.
    """
    last_tick = instance.last_tick
    if last_tick is not None and last_tick > now:
        last_tick = decode_schedule(instance.schedule).previous_micros(now + 1)
    current = instance._replace(
        created_at=min(instance.created_at, now),
        updated_at=min(instance.updated_at, now),
        last_fired_at=instance.last_fired_at and min(instance.last_fired_at, now),
        last_tick=last_tick,
        cued_at=instance.cued_at and min(instance.cued_at, now),
        check_at=instance.check_at and _first_check(decode_policy(instance.policy), now),
    )
    stated = instance.override or instance.declared
    current = current._replace(schedule=_in_step(instance.schedule, stated, now))
    if instance.state not in (State.ACTIVE, State.COMPLETED):
        return current
    if paused_until is not None:
        return paused(current, paused_until, now)
    tick = next_tick_after(current, now)
    waits_too_long = tick is not None and (instance.next_tick is None or tick < instance.next_tick)
    return aimed(current, tick) if waits_too_long else current


def rezoned(instance: Instance, now: Micros) -> Instance:
    """`instance` under new zone data, which may have moved its ticks.

    The stored next tick becomes the nearest of the new ones. Counting from now instead would lose
    the day's tick if that has moved into the past, and repeat it if it has moved out of the past.
    """
    schedule = decode_schedule(instance.schedule)
    stored, last = instance.next_tick, instance.last_tick
    if stored is None or schedule.follows_last_run:
        return instance
    if last is not None and last > instance.updated_at:
        # So that a resume later today does not bring back the tick that has just fired.
        instance = instance._replace(last_tick=max(last, nearest_tick(schedule, last)))
    moved = nearest_tick(schedule, stored)
    paused_until = instance.due_at if instance.state == State.PAUSED else None
    out_of_reach = moved <= max(instance.last_tick or 0, paused_until or 0) or moved <= now < stored
    return instance if out_of_reach else aimed(instance, moved)


def aimed(instance: Instance, tick: Micros | None) -> Instance:
    """`instance` with `tick` as its next, and the state and due instant that follow from it."""
    if instance.state not in (State.ACTIVE, State.COMPLETED):
        return instance._replace(next_tick=tick)
    schedule = decode_schedule(instance.schedule)
    jitter = decode_policy(instance.policy).jitter
    return instance._replace(
        next_tick=tick,
        due_at=due_at(instance.deployment, instance.name, tick, schedule, jitter),
        state=State.COMPLETED if tick is None else State.ACTIVE,
    )


def next_tick_after(instance: Instance, now: Micros) -> Micros | None:
    """The first tick after `now`, and after the last one if the clock has stepped back since."""
    last = instance.last_tick
    if last is not None and instance.shift and (cue := decode_policy(instance.policy).entrainment):
        # A cue may have moved the tick that has just fired into the future.
        last += cue.largest_step
    return decode_schedule(instance.schedule).next_micros(max(now, last or now))


def _what_decides_ticks(declared: str) -> object:
    """An interval only shows its zone, so a change of the deployment's must not restart it."""
    with suppress(ValueError, LookupError, TypeError):
        schedule = decode_schedule(declared)
        if isinstance(getattr(schedule, "equivalent", schedule), Every):
            return schedule.to_json() | {"timezone": None}
    return declared


def _stated(instance: Instance) -> Schedule:
    return decode_schedule(instance.override or instance.declared)


def _rescheduled(
    instance: Instance,
    schedule: str,
    now: Micros,
    *,
    override: str | None = None,
    anchored: str | None = None,
) -> Instance:
    if instance.state == State.COMPLETED:
        instance = instance._replace(check_at=_first_check(decode_policy(instance.policy), now))
    changed = instance._replace(schedule=schedule, override=override, anchored=anchored, shift=0)
    return _recounted(changed, now)


def _template_grid(instance: Instance) -> str:
    """The template's schedule, anchored where it was before any retime."""
    from_creation, _ = _first_tick(instance.declared, instance.created_at)
    if from_creation == instance.declared:
        return from_creation
    known = instance.schedule if instance.override is None else instance.anchored
    # The row may be corrupt, or retimed by format 1, which kept no grid.
    with suppress(ValueError, LookupError, TypeError):
        if known is not None:
            return encode_schedule(decode_schedule(known))
    return from_creation


def _in_step(anchored: str, stated: str, now: Micros) -> str:
    """`anchored`, unless a clock that ran ahead anchored it, so that it starts far too late."""
    afresh, first = _first_tick(stated, now)
    if first is not None and decode_schedule(anchored).previous_micros(first + 1) is None:
        return afresh
    return anchored


def _recounted(instance: Instance, now: Micros) -> Instance:
    # A pause with an end has ticks again after it; a pause without one, or a quarantine, has none.
    start = now if instance.state in (State.ACTIVE, State.COMPLETED) else instance.due_at
    tick = None if start is None else next_tick_after(instance, start)
    return aimed(instance._replace(updated_at=now), tick)


def _stopped(instance: Instance, state: State, reason: str | None, now: Micros) -> Instance:
    return instance._replace(
        state=state, reason=reason, next_tick=None, due_at=None, check_at=None, updated_at=now
    )


@lru_cache(maxsize=1_024)
def _first_tick(declared: str, now: Micros) -> tuple[str, Micros | None]:
    schedule = decode_schedule(declared)
    anchored = schedule.anchored(now)
    return (
        declared if anchored is schedule else encode_schedule(anchored),
        anchored.next_micros(now),
    )


def _first_check(policy: Policy, now: Micros) -> Micros | None:
    return policy.expect_success_within and now + policy.expect_success_within


def _refuse_retired(instance: Instance, verb: str) -> None:
    if instance.state == State.RETIRED:
        raise Conflict(f'"{instance.name}" is retired and cannot be {verb}; its template is gone')
