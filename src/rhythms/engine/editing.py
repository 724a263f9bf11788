"""Changing rhythms. The ticks that were owed before an edit are accounted for first."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

from rhythms.engine.firing import BATCH, BEYOND_THIS_PROCESS, already_signalled, record_ticks
from rhythms.model.catchup import Due, plan
from rhythms.model.errors import Conflict
from rhythms.model.instance import Instance, State, aimed, next_tick_after
from rhythms.model.signal import Fire
from rhythms.store.transaction import Transaction


def settle_owed(
    tx: Transaction, instances: Iterable[Instance], *, missing_all: bool = False
) -> list[Instance]:
    """Fire what locked `instances` owe by their catch-up policies, and return them moved on."""
    fires: list[Fire] = []
    settled = []
    for instance in instances:
        if instance.due_at is not None and instance.due_at <= tx.now:
            # A corrupt rhythm owes nothing that can be worked out, and the edit may be its cure.
            with suppress(ValueError, LookupError, TypeError):
                instance = _fired(tx, instance, fires, missing_all)
        settled.append(instance)
    record_ticks(tx, fires)
    return settled


def save(tx: Transaction, instances: Sequence[Instance]) -> list[Instance]:
    """Write locked instances back, aimed past any tick that has its signal already."""
    if not instances:
        return []
    signalled = already_signalled(tx, (Due.of(each) for each in instances))
    saved = []
    for instance in instances:
        while instance.next_tick in signalled.get(instance.id or 0, ()):
            instance = aimed(instance, next_tick_after(instance, instance.next_tick or 0))
        saved.append(instance)
    tx.rhythms.update(saved)
    tx.wake_for(min((each.due_at for each in saved if each.due_at is not None), default=None))
    return saved


def every_instance(tx: Transaction) -> Iterator[list[Instance]]:
    """All the deployment's rhythms, locked, a batch at a time."""
    after = None
    while batch := tx.rhythms.page(BATCH, after, lock=True):
        yield batch
        after = batch[-1].name


def recount(tx: Transaction, change: Callable[[Instance], Instance]) -> int:
    """Apply `change` to every rhythm that it can evaluate, and return how many it altered."""
    altered = 0
    for batch in every_instance(tx):
        changed = []
        for instance in batch:
            with suppress(ValueError, LookupError, TypeError):
                if (result := change(instance)) != instance:
                    changed.append(result)
        save(tx, changed)
        altered += len(changed)
    return altered


def _fired(tx: Transaction, instance: Instance, fires: list[Fire], missing_all: bool) -> Instance:
    due = Due.of(instance)
    signalled = already_signalled(tx, [due]).get(due.id, ())
    try:
        planned, advance = plan(tx.deployment, due, tx.now, signalled, missing_all=missing_all)
    except BEYOND_THIS_PROCESS as error:
        if missing_all:
            raise
        raise Conflict(
            f'"{instance.name}" has ticks due that this process cannot evaluate: {error}'
        ) from None
    fires += planned
    return instance._replace(
        next_tick=advance.next_tick,
        due_at=advance.due_at,
        state=State.COMPLETED if advance.next_tick is None else State.ACTIVE,
        last_tick=advance.last_tick or instance.last_tick,
        last_fired_at=tx.now if advance.fired else instance.last_fired_at,
    )
