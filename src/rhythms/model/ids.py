"""Signal ids: 32 hexadecimal digits, derived from what the signal stands for wherever possible.

Most begin with their instant, as a version 7 UUID does, so that a burst fills a few neighbouring
pages of an index and not one page for each signal.
"""

import os
from datetime import datetime
from hashlib import blake2b

from rhythms.schedule.instants import Micros, to_micros

_INSTANT_MASK = (1 << 48) - 1


def tick_id(deployment: str, rhythm: str, intended_at: datetime) -> str:
    """The id of one tick: the same in every process, and after every restart."""
    return derived_id(deployment, "tick", rhythm, to_micros(intended_at))


def derived_id(deployment: str, kind: str, name: str, instant: Micros) -> str:
    """The id of whatever happens to `name` at `instant`."""
    digest = blake2b(f"{deployment}\0{kind}\0{name}\0{instant}".encode(), digest_size=10)
    return f"{instant // 1000 & _INSTANT_MASK:012x}{digest.hexdigest()}"


def keyed_id(deployment: str, signal: str, key: str) -> str:
    """The id of a signal that is emitted once for `key`, whenever that happens."""
    return blake2b(f"{deployment}\0emit\0{signal}\0{key}".encode(), digest_size=16).hexdigest()


def random_id(now: Micros) -> str:
    """An id that no other signal has."""
    return f"{now // 1000 & _INSTANT_MASK:012x}{os.urandom(10).hex()}"
