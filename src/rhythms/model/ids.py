"""Signal ids: 32 hexadecimal digits, derived from what the signal stands for wherever possible.

Most begin with their instant, as a version 7 UUID does, so that a burst fills a few neighbouring
pages of an index and not one page for each signal.
"""

import os
import secrets
from datetime import datetime
from functools import lru_cache
from hashlib import blake2b

from rhythms.schedule.instants import Micros, to_micros

_INSTANT_MASK = (1 << 48) - 1


def tick_id(deployment: str, rhythm: str, intended_at: datetime) -> str:
    """The id of one tick: the same in every process, and after every restart."""
    return derived_id(deployment, "tick", rhythm, to_micros(intended_at))


def derived_id(deployment: str, kind: str, name: str, instant: Micros) -> str:
    """The id of whatever happens to `name` at `instant`."""
    prefix, start = _shared_start(deployment, kind, instant)
    digest = start.copy()
    digest.update(name.encode())
    return prefix + digest.hexdigest()


def keyed_id(deployment: str, signal: str, key: str) -> str:
    """The id of a signal that is emitted once for `key`, whenever that happens."""
    return blake2b(_joined(deployment, "emit", signal, key), digest_size=16).hexdigest()


def random_id(now: Micros) -> str:
    """An id that no other signal has."""
    return _prefix(now) + os.urandom(10).hex()


def call_id(now: Micros, key: str | None) -> str:
    """The id of a new call. Those of one key start alike, so the index of ids finds them."""
    return random_id(now) if key is None else key_prefix(key) + random_id(now)[:22]


def key_prefix(key: str) -> str:
    """How the ids of the calls that have `key` start."""
    return blake2b(key.encode(), digest_size=5).hexdigest()


@lru_cache(maxsize=256)
def _shared_start(deployment: str, kind: str, instant: Micros) -> tuple[str, blake2b]:
    """The prefix and the partial hash that all the ids of one instant share."""
    return _prefix(instant), blake2b(_joined(deployment, kind, str(instant), ""), digest_size=10)


def _joined(*parts: str) -> bytes:
    # `join` takes an enum member's value, where an f-string may take its name.
    return "\0".join(parts).encode()


def _prefix(instant: Micros) -> str:
    return f"{instant // 1000 & _INSTANT_MASK:012x}"


def new_token() -> int:
    """A number that no other worker or claim has, and that JSON carries exactly."""
    return secrets.randbits(52) + 1
