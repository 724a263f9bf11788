"""A rhythm as it is declared: a schedule, what it emits, and its policies."""

import json
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from enum import StrEnum
from functools import lru_cache
from typing import Any, NamedTuple

from rhythms.model.clock import SECOND
from rhythms.model.entrainment import Cue
from rhythms.model.errors import InvalidInput
from rhythms.model.limits import (
    checked_choice,
    checked_count,
    checked_duration,
    checked_name,
    encode_payload,
)
from rhythms.schedule import Schedule
from rhythms.schedule.durations import Duration

DEFAULT_GRACE = 30 * SECOND


class Catchup(StrEnum):
    """What becomes of ticks that passed while no engine was firing."""

    FIRE_ONCE = "fire_once"
    COALESCE = "coalesce"
    SKIP = "skip"
    ALL = "all"


class Policy(NamedTuple):
    """A rhythm's options, with durations in microseconds. Many rhythms share one."""

    catchup: Catchup = Catchup.FIRE_ONCE
    # None unless the template states one, since `skip` is more lenient when it does not.
    grace: int | None = None
    catchup_window: int | None = None
    catchup_limit: int = 1_000
    jitter: int | None = None
    quarantine_after: int | None = None
    expect_success_within: int | None = None
    entrainment: Cue | None = None

    @property
    def on_time_within(self) -> int:
        """How late a tick may be and still be on time."""
        return DEFAULT_GRACE if self.grace is None else self.grace


@dataclass(frozen=True, slots=True)
class Rhythm:
    """A template: on each tick of `schedule`, emit `signal` (by default `name`) with `payload`."""

    name: str
    schedule: Schedule
    signal: str | None = None
    payload: Mapping[str, Any] | None = field(default=None, hash=False)
    _: KW_ONLY
    catchup: Catchup | str = Catchup.FIRE_ONCE
    grace: Duration | None = None
    catchup_window: Duration | None = None
    catchup_limit: int = 1_000
    jitter: Duration | None = None
    quarantine_after: int | None = None
    expect_success_within: Duration | None = None
    entrainment: Cue | None = None
    policy_json: str = field(init=False, repr=False, compare=False)
    payload_json: str = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        checked_name(self.name)
        if self.signal is not None:
            checked_name(self.signal, "signal")
        if not isinstance(self.schedule, Schedule):
            raise InvalidInput(
                f'schedule must be a schedule such as Cron("0 6 * * *"), not {self.schedule!r}',
                "schedule",
            )
        if self.entrainment is not None:
            self.entrainment.check(self.schedule)
        policy = _encode_policy(
            self.catchup,
            self.grace,
            self.catchup_window,
            self.catchup_limit,
            self.jitter,
            self.quarantine_after,
            self.expect_success_within,
            self.entrainment,
        )
        object.__setattr__(self, "policy_json", policy)
        object.__setattr__(self, "payload_json", encode_payload(self.payload))


@lru_cache(maxsize=4_096)
def decode_policy(text: str) -> Policy:
    """The policy that a rhythm's row holds."""
    stored = json.loads(text)
    stored["catchup"] = Catchup(stored["catchup"])
    if "entrainment" in stored:
        stored["entrainment"] = Cue(**stored["entrainment"])
    return Policy(**stored)


@lru_cache(maxsize=4_096, typed=True)
def _encode_policy(
    catchup: str,
    grace: Duration | None,
    window: Duration | None,
    limit: int,
    jitter: Duration | None,
    quarantine_after: int | None,
    expect_success_within: Duration | None,
    entrainment: Cue | None,
) -> str:
    def optional(value: Duration | None, name: str) -> int | None:
        if value is None:
            return None
        micros = checked_duration(value, name)
        if not micros:
            raise InvalidInput(f"{name} must be longer than zero; leave it out for none", name)
        return micros

    policy = Policy(
        checked_choice(Catchup, catchup, "catchup"),
        None if grace is None else checked_duration(grace, "grace"),
        optional(window, "catchup_window"),
        checked_count(limit, "catchup_limit", most=100_000),
        None if jitter is None else checked_duration(jitter, "jitter") or None,
        None if quarantine_after is None else checked_count(quarantine_after, "quarantine_after"),
        optional(expect_success_within, "expect_success_within"),
    )
    stored = {
        name: value
        for name, value in policy._asdict().items()
        if name == "catchup" or value != Policy._field_defaults[name]
    }
    if entrainment is not None:
        stored["entrainment"] = entrainment.to_json()
    return json.dumps(stored, separators=(",", ":"))
