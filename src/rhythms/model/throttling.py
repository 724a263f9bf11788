"""Limits on how much work runs at once, and on how often it starts."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from functools import lru_cache
from hashlib import blake2b
from typing import Any, NamedTuple

from rhythms.model.errors import InvalidInput
from rhythms.model.limits import checked_count, checked_duration, checked_name
from rhythms.schedule.durations import Duration, format_duration

LARGEST_CONCURRENCY = 10_000
LARGEST_RATE = 1_000_000_000
# A longer value of `per` is stored as a hash, since it is part of an index.
LONGEST_VALUE = 64


@dataclass(frozen=True, slots=True)
class Limit:
    """At most `count` attempts run at once, across all replicas.

    With `per`, each value of that argument or payload key has a limit of its own. Receptors that
    give the same `shared` name draw on one limit.
    """

    count: int
    _: KW_ONLY
    per: str | None = None
    shared: str | None = None

    def __post_init__(self) -> None:
        checked_count(self.count, "concurrency", most=LARGEST_CONCURRENCY)
        _check_scope(self)


@dataclass(frozen=True, slots=True)
class Rate:
    """At most `count` attempts start in any span of `period`, across all replicas.

    `per` and `shared` are those of `Limit`.
    """

    count: int
    period: Duration
    _: KW_ONLY
    per: str | None = None
    shared: str | None = None

    def __post_init__(self) -> None:
        checked_count(self.count, "rate", most=LARGEST_RATE)
        if not checked_duration(self.period, "rate"):
            raise InvalidInput("the period of a rate must be longer than zero", "rate")
        _check_scope(self)


class Throttle(NamedTuple):
    """A `Limit` or a `Rate`, as it is stored. `period` is in microseconds, and 0 for a `Limit`."""

    most: int
    period: int = 0
    per: str | None = None
    shared: str | None = None

    def __str__(self) -> str:
        period = format_duration(timedelta(microseconds=self.period))
        amount = f"{self.most:,} in {period}" if self.period else f"{self.most:,} at once"
        name = f' "{self.shared}"' if self.shared else ""
        each = f" for each {self.per}" if self.per else ""
        return f"the {'rate' if self.period else 'limit'}{name} of {amount}{each}"


class Bucket(NamedTuple):
    """What a throttle counts in: all its work, or that of one value of its `per`."""

    name: str
    throttle: Throttle


def throttles_of(
    concurrency: int | Limit | Sequence[Limit] | None,
    rate: Rate | Sequence[Rate] | None,
    lock: str | None,
) -> tuple[Throttle, ...]:
    """The throttles that a receptor's options state."""
    limits = [each if isinstance(each, Limit) else Limit(each) for each in _listed(concurrency)]
    if lock is not None:
        limits.append(Limit(1, shared=checked_name(lock, "lock")))
    throttles = [Throttle(each.count, 0, each.per, each.shared) for each in limits]
    for each in _listed(rate):
        if not isinstance(each, Rate):
            raise InvalidInput(f'rate must be written Rate(10, "1s"), not {each!r:.80}', "rate")
        period = checked_duration(each.period, "rate")
        throttles.append(Throttle(each.count, period, each.per, each.shared))
    seen: dict[object, Throttle] = {}
    for each in throttles:
        scope = each.period, each.shared, None if each.shared else each.per
        if (other := seen.setdefault(scope, each)) != each:
            raise InvalidInput(f"{other} contradicts {each}; keep one", "concurrency")
    return tuple(seen.values())


def contradiction(
    name: str, throttles: Sequence[Throttle], others: Mapping[str, Sequence[Throttle]]
) -> str | None:
    """What is wrong, if one of `others` states different limits under one of the shared names."""
    for shared in shared_names(throttles):
        ours = {each for each in throttles if each.shared == shared}
        for other, its in others.items():
            theirs = {each for each in its if each.shared == shared}
            if theirs and theirs != ours:
                return (
                    f'"{name}" has {_in_words(ours)}, but "{other}" has {_in_words(theirs)}; '
                    "state the same in both, or use two names"
                )
    return None


def shared_names(throttles: Iterable[Throttle]) -> set[str]:
    return {each.shared for each in throttles if each.shared}


def encode_throttles(throttles: Sequence[Throttle]) -> tuple[int | None, str | None]:
    """A receptor's columns `concurrency`, which has its plain limit, and `limits`."""
    plain = next((each for each in throttles if each == Throttle(each.most)), None)
    rest = [each for each in throttles if each is not plain]
    return plain and plain.most, json.dumps(rest) if rest else None


@lru_cache(maxsize=4_096)
def decode_throttles(concurrency: int | None, limits: str | None) -> tuple[Throttle, ...]:
    plain = [] if concurrency is None else [Throttle(concurrency)]
    return (*plain, *(Throttle(*each) for each in json.loads(limits or "[]")))


@lru_cache(maxsize=4_096)
def partition_fields(limits: str | None) -> tuple[str, ...]:
    """The names that a receptor's stored `limits` give as `per`."""
    return tuple(sorted({each.per for each in decode_throttles(None, limits) if each.per}))


def partition_key(fields: Sequence[str], payload: str) -> str:
    """The values that `payload` has for `fields`, as JSON. It is empty if there are no fields."""
    if not fields:
        return ""
    values = json.loads(payload)
    return json.dumps({name: _short_text(values.get(name)) for name in fields})


@lru_cache(maxsize=16_384)
def partition_values(key: str) -> Mapping[str, str]:
    """The values in a partition key, by field."""
    values: Mapping[str, str] = json.loads(key or "{}")
    return values


@lru_cache(maxsize=16_384)
def buckets_of(receptor: str, throttles: tuple[Throttle, ...], key: str) -> tuple[Bucket, ...]:
    """The buckets in which a delivery of that receptor and partition counts."""
    values = partition_values(key)
    buckets = []
    for each in throttles:
        owner = ("shared", each.shared) if each.shared else ("own", receptor)
        name = json.dumps([*owner, each.period, each.per, values.get(each.per or "")])
        buckets.append(Bucket(_short_text(name), each))
    return tuple(buckets)


def _check_scope(limit: Limit | Rate) -> None:
    for field, name in (("per", limit.per), ("shared", limit.shared)):
        if name is not None:
            checked_name(name, field)


def _listed(option: object) -> Sequence[Any]:
    return option if isinstance(option, list | tuple) else () if option is None else (option,)


def _in_words(throttles: Iterable[Throttle]) -> str:
    return " and ".join(sorted(map(str, throttles)))


def _short_text(value: object) -> str:
    """The number 7 and the text "7" are one value, so neither spelling escapes a limit."""
    text = value if isinstance(value, str) else json.dumps(value, sort_keys=True)
    if len(text) <= LONGEST_VALUE:
        return text
    return blake2b(text.encode(errors="replace"), digest_size=16).hexdigest()
