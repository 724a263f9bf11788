"""`ping`: a deadline that each call from a job moves, so that silence emits `rhythms.overdue`."""

import json
import logging
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from rhythms.calendars import schedule_from_json
from rhythms.model.armed import EXPIRED
from rhythms.model.deadline import Deadline
from rhythms.model.errors import Conflict, InvalidInput
from rhythms.model.formats import iso
from rhythms.model.ids import random_id
from rhythms.model.limits import checked_duration, checked_name, encode_payload
from rhythms.model.pings import PINGS, PingRecord, Report, deadline_key, ended, started
from rhythms.model.signal import Cause, Fire
from rhythms.model.trouble import Trouble, trouble, with_whole_message
from rhythms.ops.arm import arm, cancel_deadlines
from rhythms.schedule import Duration, Micros, Schedule, from_micros
from rhythms.sources.endpoint import Call, Endpoint
from rhythms.sources.reconciler import scope_lock
from rhythms.store.transaction import Transaction

log = logging.getLogger("rhythms")

DEFAULT_GRACE = "5m"


@dataclass(eq=False)
class Ping(Endpoint):
    """Expects a call to /ping/NAME/SECRET at each tick of `schedule`, at most `grace` late.

    `Every` counts from the last call. With `signal`, each report of success emits that too.
    """

    schedule: Schedule
    _: KW_ONLY
    grace: Duration = DEFAULT_GRACE
    signal: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_url_safe_secret()
        if not isinstance(self.schedule, Schedule):
            raise InvalidInput('schedule must be one like Cron("0 6 * * *")', "schedule")
        self._grace = checked_duration(self.grace, "grace")
        if self._grace == 0:
            raise InvalidInput("grace must be longer than zero", "grace")
        if self.signal is not None:
            checked_name(self.signal, "signal")

    def admits(self, call: Call) -> bool:
        return self.is_secret(call.token)

    def seed(self, tx: Transaction, zone: str) -> None:
        """Start to wait for the job. A new or changed schedule counts from now."""
        schedule = self.schedule.in_zone(zone)
        stated = schedule.to_json()
        with scope_lock(tx, deadline_key(self.name)):
            old = _load(tx, self.name)
            if old is None:
                _save(tx, self.name, PingRecord(stated, self._grace, schedule.next_micros(tx.now)))
            elif (old.schedule, old.grace) != (stated, self._grace):
                new = replace(old, schedule=stated, grace=self._grace)
                lapsed = _has_lapsed(tx, self.name)
                if old.schedule != stated and not lapsed:
                    new = replace(new, expected=schedule.next_micros(tx.now))
                _save(tx, self.name, new, lapsed=lapsed)

    def record(self, tx: Transaction, report: Report, error: str = "") -> None:
        """Take a report from the job. The stored schedule counts, as this process may be old."""
        with scope_lock(tx, deadline_key(self.name)):
            if (old := _load(tx, self.name)) is None:
                raise Conflict(f'the ping "{self.name}" is not in force; start the engine')
            lapsed = _has_lapsed(tx, self.name)
            if report is Report.START:
                if not lapsed:
                    _save(tx, self.name, started(old, tx.now))
                return
            schedule = schedule_from_json(old.schedule)
            new = ended(old, schedule, tx.now, failed=report is Report.FAIL, lapsed=lapsed)
            _save(tx, self.name, new)
        if report is Report.FAIL:
            message = f'"{self.name}" reported a failure'
            details = _details(self.name, new.troubled_since, old)
            details |= {"error": error or None, "failures": new.failures}
            _announce(tx, Trouble.FAILED, message, details)
            return
        if lapsed or old.failures:
            details = _details(self.name, old.troubled_since or old.waiting_since, old)
            _announce(tx, Trouble.RECOVERED, f'"{self.name}" has reported success again', details)
        if self.signal is not None:
            payload = encode_payload({"ping": self.name})
            tx.publish([Fire(random_id(tx.now), self.signal, Cause.EMIT, tx.now, payload=payload)])


def forget_ping(tx: Transaction, name: str) -> int:
    """Stop waiting for a job, if `name` is a ping. Returns how many deadlines were pending."""
    with scope_lock(tx, deadline_key(name)):
        if _load(tx, name) is None:
            return 0
        tx.key_values.delete(PINGS, [name])
        return cancel_deadlines(tx, [deadline_key(name)])


def _load(tx: Transaction, name: str) -> PingRecord | None:
    stored = tx.key_values.get(PINGS, name)
    return None if stored is None else PingRecord.from_json(stored)


def _has_lapsed(tx: Transaction, name: str) -> bool:
    """Whether `rhythms.overdue` has gone out. The lock keeps it from going out meanwhile."""
    rows = tx.deadlines.lock([deadline_key(name)])
    # A deadline that has been cancelled keeps `sent`, and loses its scope.
    return any(row.sent == EXPIRED and row.scope is not None for row in rows)


def _save(tx: Transaction, name: str, record: PingRecord, *, lapsed: bool = False) -> None:
    """Store the record and move its deadline. One that has `lapsed` must not fire again."""
    tx.key_values.put(PINGS, {name: record.to_json()})
    key, since, due = deadline_key(name), record.waiting_since, record.due
    if lapsed:
        return
    if since is None or due is None:
        cancel_deadlines(tx, [key])
        return
    site = tx.alerts.site()._replace(zone=record.schedule["timezone"])
    when = site.time(since)
    if since == record.started:
        message = f'"{name}" started on {when}, and has not finished'
    else:
        message = f'"{name}" was expected on {when}, and has not reported'
    lapse = trouble(Trouble.OVERDUE, "", due, message, **_details(name, since, record))
    payload = json.loads(with_whole_message(lapse, site).payload or "{}")
    arm(tx, [Deadline(key, from_micros(due), Trouble.OVERDUE.value, payload)], scope=key)


def _details(name: str, since: Micros | None, record: PingRecord) -> dict[str, Any]:
    return {
        "ping": name,
        "key": deadline_key(name),
        "since": since and iso(since),
        "last_ping_at": record.last and iso(record.last),
    }


def _announce(tx: Transaction, name: Trouble, message: str, details: dict[str, Any]) -> None:
    log.log(logging.WARNING if name is Trouble.FAILED else logging.INFO, "%s", message)
    tx.publish_if_heard([trouble(name, random_id(tx.now), tx.now, message, **details)])
