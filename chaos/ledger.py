"""What receptors really did, told over a pipe: it outlives `kill -9`, and needs no disk."""

import os
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from chaos.workload import SECOND

# A lease lasts 20 s and is renewed every 4, so a freeze that nears their difference may cost it.
PRESUMED_DEAD_AFTER = 15 * SECOND
# A process that thaws may begin what it was about to when it froze.
THAWING = SECOND

READY = "ready"
CLAIMED = "claimed"
POISONED = "poisoned"
UNHEALTHY = "unhealthy"


def now() -> int:
    """The host's time in microseconds."""
    return time.time_ns() // 1_000


def tell(*words: object) -> None:
    """Add a line. One short write to a pipe is never torn, nor mixed with another thread's."""
    os.write(sys.stdout.fileno(), (" ".join(map(str, words)) + "\n").encode())


@dataclass(slots=True)
class Call:
    """One call of a receptor or step. It has no end if its process was killed first."""

    receptor: str
    signal_id: str
    # The rhythm's name, or the deadline's key, or the call's tenant.
    lane: str
    intended_at: int
    began: int
    ended: int | None = None
    succeeded: bool = False
    # When the transaction that claimed it began.
    admitted_at: int = 0


class Freeze(NamedTuple):
    """From a SIGSTOP to its SIGCONT."""

    start: int
    end: int


class Life(NamedTuple):
    """One process, from start to exit."""

    calls: list[Call]
    freezes: list[Freeze]
    killed_at: int | None
    # When it found the deployment unhealthy.
    unhealthy_at: Sequence[int] = ()
    # When it claimed calls that have keys, each with its id.
    claims: Sequence[tuple[int, str]] = ()


def read_instants(lines: Iterable[str], word: str) -> list[int]:
    """The instants in the lines that start with `word`."""
    return [int(line.split()[1]) for line in lines if line.startswith(word)]


def read_claims(lines: Iterable[str]) -> list[tuple[int, str]]:
    told = (line.split() for line in lines if line.startswith(CLAIMED))
    return [(int(at), call_id) for _, at, call_id in told]


def read_calls(lines: Iterable[str]) -> list[Call]:
    """The calls that one process told of."""
    calls: dict[str, Call] = {}
    for line in lines:
        match line.split():
            case ["began", number, at, receptor, signal_id, lane, intended_at, admitted_at]:
                calls[number] = Call(receptor, signal_id, lane, int(intended_at), int(at))
                calls[number].admitted_at = int(admitted_at)
            case ["returned" | "raised" as ending, number, at]:
                calls[number].ended = int(at)
                calls[number].succeeded = ending == "returned"
    return list(calls.values())


def live_until(call: Call, life: Life) -> int:
    """When the call ended, or its process was killed or frozen for so long as to seem dead."""
    ends = [
        freeze.start
        for freeze in life.freezes
        if freeze.end - freeze.start > PRESUMED_DEAD_AFTER and call.began < freeze.end + THAWING
    ]
    return min([*ends, *filter(None, (call.ended, life.killed_at))], default=call.began)


def crowded(spans: Iterable[tuple[int, int]], limit: int) -> Iterator[int]:
    """The starts at which more than `limit` spans are open. An empty span is never open."""
    open_until: list[int] = []
    for start, end in sorted(each for each in spans if each[0] < each[1]):
        open_until = [*(each for each in open_until if each > start), end]
        if len(open_until) > limit:
            yield start
