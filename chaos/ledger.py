"""What receptors really did, told over a pipe: it outlives `kill -9`, and needs no disk."""

import os
import sys
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

READY = "ready"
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
    # The rhythm's name, or the deadline's key.
    lane: str
    intended_at: int
    began: int
    ended: int | None = None
    succeeded: bool = False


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


def read_instants(lines: Iterable[str], word: str) -> list[int]:
    """The instants in the lines that start with `word`."""
    return [int(line.split()[1]) for line in lines if line.startswith(word)]


def read_calls(lines: Iterable[str]) -> list[Call]:
    """The calls that one process told of."""
    calls: dict[str, Call] = {}
    for line in lines:
        match line.split():
            case ["began", number, at, receptor, signal_id, lane, intended_at]:
                calls[number] = Call(receptor, signal_id, lane, int(intended_at), int(at))
            case ["returned" | "raised" as ending, number, at]:
                calls[number].ended = int(at)
                calls[number].succeeded = ending == "returned"
    return list(calls.values())
