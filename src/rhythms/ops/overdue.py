"""Emits `rhythms.overdue` when nothing has succeeded, or a delivery holds ticks back."""

import logging
from collections.abc import Collection

from rhythms.model.clock import HOUR
from rhythms.model.formats import iso, span
from rhythms.model.ids import derived_id
from rhythms.model.instance import Instance, State
from rhythms.model.rhythm import decode_policy
from rhythms.model.signal import Fire
from rhythms.model.trouble import Trouble, trouble
from rhythms.ops.fire import BATCH
from rhythms.store.store import Store
from rhythms.store.transaction import Transaction

log = logging.getLogger("rhythms")

BLOCKING_LIMIT = HOUR


def check_successes(store: Store) -> bool:
    """Check a batch of rhythms against `expect_success_within`, and say if any was due."""
    with store.write() as tx:
        checked = [_checked(tx, each) for each in tx.rhythms.lock_due_for_check(BATCH)]
        tx.rhythms.update([instance for instance, _ in checked])
        tx.publish_if_heard([alert for _, alert in checked if alert is not None])
    return bool(checked)


def report_blockers(store: Store, reported: Collection[int]) -> set[int]:
    """Return the deliveries that hold ticks back, and announce those not yet `reported`."""
    with store.read() as tx:
        blockers = tx.listings.blockers(tx.now - BLOCKING_LIMIT)
    alerts = []
    for each in blockers:
        if each.id not in reported:
            message = f'"{each.receptor}" has held back ticks of "{each.rhythm}" for an hour'
            log.warning("%s (delivery %d)", message, each.id)
            signal_id = derived_id(tx.deployment, "blocker", str(each.id), each.since)
            details = {"rhythm": each.rhythm, "receptor": each.receptor, "delivery_id": each.id}
            alerts.append(trouble(Trouble.OVERDUE, signal_id, tx.now, message, **details))
    if alerts:
        with store.write() as tx:
            tx.publish_if_heard(alerts)
    return {each.id for each in blockers}


def _checked(tx: Transaction, instance: Instance) -> tuple[Instance, Fire | None]:
    try:
        within = decode_policy(instance.policy).expect_success_within
    except (ValueError, LookupError, TypeError):
        within = None
    if within is not None and instance.state == State.PAUSED and instance.due_at is not None:
        return instance._replace(check_at=max(instance.due_at, tx.now) + within), None
    if within is None or instance.state != State.ACTIVE:
        return instance._replace(check_at=None), None
    last = tx.signals.last_success(instance.id)
    if last is not None and last + within > tx.now:
        return instance._replace(check_at=last + within), None
    # The id depends on the last success, so one lapse alerts once however long it lasts.
    signal_id = derived_id(tx.deployment, "overdue", instance.name, last or instance.created_at)
    message = f'nothing has succeeded for "{instance.name}" in the last {span(within)}'
    log.warning("%s", message)
    details = {"rhythm": instance.name, "last_success_at": last and iso(last)}
    alert = trouble(Trouble.OVERDUE, signal_id, tx.now, message, **details)
    return instance._replace(check_at=tx.now + within), alert
