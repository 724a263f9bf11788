"""When time alone makes a claim stale, by version 2 of Hachure's status function."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from rhythms.model.errors import InvalidInput
from rhythms.schedule import ScheduleError, parse_instant

Record = Mapping[str, Any]

_UNDATED = datetime.min.replace(tzinfo=UTC)


class Validity(NamedTuple):
    """When a claim goes stale, and how long each verification lasts, if the bundle says so."""

    end: datetime
    length: timedelta | None = None


class ValidityRules:
    """A bundle's events, policies and authorities, which decide when its claims go stale."""

    def __init__(
        self, *, events: Iterable[object], policies: Iterable[object], authorities: Iterable[object]
    ) -> None:
        policies = list(policies)
        self._events = _grouped(events, "claimId")
        self._policies_by_id = _grouped(policies, "id")
        self._policies_by_type = _grouped(policies, "claimType")
        self._authorities = _grouped(authorities, "actorRef")

    def validity(self, claim: Record) -> Validity | None:
        """When the claim expires, or None if it does not. Its own fields override its policy."""
        if stated := first_instant(claim, "expiresAt"):
            return Validity(stated)
        events = self._events.get(claim["id"], [])
        if claim.get("ttlSeconds") is not None:
            start = _verified_at(_latest(filter(_verifies, events)))
            # Never count from the time of the scan, or each scan would postpone the deadline.
            start = start or first_instant(claim, "updatedAt", "createdAt")
            return _lasting(start, claim["ttlSeconds"], "seconds", "ttlSeconds")
        rule = self._policy(claim).get("validityRule")
        if not isinstance(rule, Mapping) or rule.get("kind") != "duration":
            return None
        latest = _latest(events)
        # Only a verified claim expires, and not if an authority has ruled on it.
        if not _verifies(latest) or any(map(self._is_ruling, events)):
            return None
        days = rule.get("durationDays")
        return _lasting(_verified_at(latest), days, "days", "its policy's durationDays")

    def _policy(self, claim: Record) -> Record:
        # A `parentType` never decides: only a policy for the claim's own type can name its parent.
        named = self._policies_by_id.get(str(claim.get("verificationPolicyId")))
        found = named or self._policies_by_type.get(str(claim.get("claimType")))
        return found[0] if found else {}

    def _is_ruling(self, event: Record) -> bool:
        """Whether the event resolves a dispute, and its actor had the authority to at the time."""
        if event.get("resolvesDispute") is not True:
            return False
        at = _created_at(event)
        return any(
            event.get("authorityRef") in (None, authority.get("authorityRef"))
            and (first_instant(authority, "validFrom") or at) <= at
            and (first_instant(authority, "validUntil") or at) >= at
            and ((revoked := first_instant(authority, "revokedAt")) is None or revoked > at)
            for authority in self._authorities.get(str(event.get("actor")), [])
        )


def first_instant(fields: Record, *names: str) -> datetime | None:
    """The instant in the first of those fields that is set."""
    for name in names:
        if (value := fields.get(name)) is not None:
            try:
                if not isinstance(value, str | datetime):
                    raise ScheduleError('must be text, such as "2027-03-01T09:00Z"')
                return parse_instant(str(value))
            except ScheduleError as error:
                raise InvalidInput(f"{name}: {error}") from None
    return None


def _grouped(records: Iterable[object], field: str) -> dict[str, list[Record]]:
    groups: dict[str, list[Record]] = {}
    for record in records:
        if isinstance(record, Mapping) and isinstance(record.get(field), str):
            groups.setdefault(record[field], []).append(record)
    return groups


def _verifies(event: Record) -> bool:
    return str(event.get("status")).lower() == "verified" and event.get("type") != "invalidation"


def _latest(events: Iterable[Record]) -> Record:
    return max(events, key=_created_at, default={})


def _created_at(event: Record) -> datetime:
    return _event_time(event, "createdAt", "verifiedAt") or _UNDATED


def _verified_at(event: Record) -> datetime | None:
    return _event_time(event, "verifiedAt", "createdAt")


def _event_time(event: Record, *names: str) -> datetime | None:
    try:
        return first_instant(event, *names)
    except InvalidInput as error:
        which = "its verified event" if _verifies(event) else "an event"
        raise InvalidInput(f"{which}'s {error}") from None


def _lasting(start: datetime | None, amount: object, unit: str, field: str) -> Validity:
    if isinstance(amount, bool) or not isinstance(amount, int | float) or not amount >= 0:
        raise InvalidInput(f"{field} must be a number that is not negative, with no quotes")
    if start is None:
        raise InvalidInput(f"{field} has nothing to count from; add a createdAt")
    try:
        length = timedelta(**{unit: amount})
        return Validity(start + length, length)
    except OverflowError:
        raise InvalidInput(f"{field} ends after the year 9999; shorten it") from None
