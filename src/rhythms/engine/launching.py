"""Fires that an operator asks for: run-now and backfill. Both are made as a tick's signal is."""

from collections import Counter, deque
from collections.abc import Sequence

from rhythms.engine.editing import save, settle_owed
from rhythms.engine.upkeep import pruned_until
from rhythms.model.catchup import Due, is_tick, tick_fire
from rhythms.model.errors import Conflict, InvalidInput
from rhythms.model.ids import random_id
from rhythms.model.instance import Instance, State, aimed, decode_schedule, next_tick_after
from rhythms.model.rhythm import decode_policy
from rhythms.model.signal import Cause, Fire
from rhythms.model.trouble import iso
from rhythms.schedule import Micros
from rhythms.store.transaction import Transaction

LARGEST_BACKFILL = 100_000


def run_now(tx: Transaction, instance: Instance) -> Fire:
    """Fire a locked rhythm under a random id. Its next tick stays, unless it follows each run."""
    follows = decode_schedule(instance.schedule).follows_last_run
    (fire,) = _fires(tx, instance, [tx.now], Cause.RUN_NOW)
    fire = fire._replace(id=random_id(tx.now))
    if follows and instance.state == State.ACTIVE:
        (instance,) = settle_owed(tx, [instance])
        instance = aimed(instance, next_tick_after(instance, tx.now))
    tx.publish([fire])
    save(tx, [instance._replace(last_fired_at=tx.now)])
    return fire


def ticks_to_backfill(
    tx: Transaction, instance: Instance, after: Micros, until: Micros, *, force: bool
) -> list[Micros]:
    """The rhythm's ticks in (after, until], if that span may be backfilled."""
    schedule = decode_schedule(instance.schedule)
    if schedule.follows_last_run:
        raise Conflict(f'"{instance.name}" counts from its last run, so it has no past ticks')
    if until <= after:
        raise InvalidInput("until must be later than after", "until")
    if until > tx.now:
        raise InvalidInput(
            f"a backfill cannot reach into the future; it is now {iso(tx.now)}", "until"
        )
    pruned = pruned_until(tx)
    if not force and pruned is not None and max(after, instance.created_at - 1) < pruned:
        raise Conflict(
            f"history up to {iso(pruned)} has been pruned, so a tick before then might fire a "
            "second time; start after it, or force the backfill"
        )
    if (count := schedule.count_micros(after, until)) > LARGEST_BACKFILL:
        raise InvalidInput(
            f"the span has {count:,} ticks; the limit for one backfill is {LARGEST_BACKFILL:,}",
            "after",
        )
    return list(schedule.ticks(after, until))


def unfired(tx: Transaction, instance: Instance, ticks: Sequence[Micros]) -> list[Fire]:
    """The signals of those of `ticks` that have had none."""
    fires = _fires(tx, instance, ticks, Cause.BACKFILL)
    existing = tx.signals.existing(fire.id for fire in fires)
    return [fire._replace(was_catchup=1) for fire in fires if fire.id not in existing]


def backfill(tx: Transaction, instance: Instance, ticks: Sequence[Micros]) -> list[Fire]:
    """Fire a locked rhythm's `ticks` under their own ids, and take them out of its misses."""
    (instance,) = settle_owed(tx, [instance])
    save(tx, [instance])
    # A tick that jitter is still delaying will fire by itself.
    pending = instance.next_tick
    fires = unfired(tx, instance, [tick for tick in ticks if pending is None or tick < pending])
    runs = deque(tx.signals.misses_of(instance.id, ticks[0]))
    amended: Counter[str] = Counter()
    for tick in (fire.intended_at for fire in fires):
        while runs and runs[0].last < tick:
            runs.popleft()
        for run in runs:
            open_to_it = run.first <= tick and amended[run.id] < run.outstanding
            if open_to_it and is_tick(decode_schedule(run.schedule), tick):
                amended[run.id] += 1
                break
    tx.publish(fires)
    tx.signals.amend(amended)
    return fires


def _fires(
    tx: Transaction, instance: Instance, ticks: Sequence[Micros], cause: Cause
) -> list[Fire]:
    due, policy = Due.of(instance), decode_policy(instance.policy)
    return [tick_fire(tx.deployment, due, policy, tick)._replace(cause=cause) for tick in ticks]
