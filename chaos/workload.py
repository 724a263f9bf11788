"""What a run asks of the engine, as plain values. Instants are microseconds since the epoch."""

import itertools
import random
from dataclasses import dataclass
from typing import NamedTuple

SECOND = 1_000_000
SLEEP = SECOND
CONCURRENCY = 2

CATCHUPS = ("all", "fire_once", "all", "coalesce", "all", "skip")


class Listener(NamedTuple):
    """A receptor, and what it may expect."""

    name: str
    signals: tuple[str, ...]
    overlap: str


LISTENERS = (
    Listener("tally", ("bulk", "expired"), "queue"),
    *(Listener(policy, ("lane",), policy) for policy in ("latest", "queue", "skip", "allow")),
    # Always at work on something long, so that a lease taken from a live process shows.
    Listener("marathon", ("long",), "latest"),
    Listener("limited", ("lane",), "allow"),
    Listener("once", ("lane",), "allow"),
    Listener("flaky", ("lane",), "queue"),
    Listener("transactional", ("lane", "joined"), "allow"),
    Listener("onboarding", ("joined",), "queue"),
    # It kills every process that calls it.
    Listener("poison", ("poison",), "queue"),
)


class Beat(NamedTuple):
    """A rhythm with `total` ticks, one `step` apart."""

    name: str
    signal: str
    catchup: str
    first: int
    step: int
    total: int

    @property
    def ticks(self) -> range:
        return range(self.first, self.first + self.total * self.step, self.step)


@dataclass
class Promise:
    """A deadline. At `edit_at` it is moved to `moved_to`, or cancelled if that is None."""

    key: str
    signal: str
    at: int
    edit_at: int | None = None
    moved_to: int | None = None
    # When the engine confirmed the edit. Until then the first instant may still fire.
    edited_at: int | None = None


class Workload(NamedTuple):
    """Rhythms and deadlines that all fall due from `start` to `end`."""

    start: int
    end: int
    beats: list[Beat]
    promises: list[Promise]


def make_workload(
    start: int, seconds: int, ticks: int, chance: random.Random, *, poison: bool
) -> Workload:
    """At least `ticks` ticks, a deadline for every twenty, and any `poison` every 30 s."""
    length = seconds * SECOND

    def beat(signal: str, number: int, catchup: str, step: int) -> Beat:
        first = start + chance.randrange(20) * step // 20
        return Beat(f"{signal}.{number}", signal, catchup, first, step, length // step)

    beats = [beat("lane", n, catchup, SECOND // 2) for n, catchup in enumerate(CATCHUPS[:4])]
    beats += [beat("long", n, "all", SECOND // 2) for n in range(4)]
    ticks_left = ticks - sum(each.total for each in beats)
    for number, catchup in enumerate(itertools.cycle(CATCHUPS)):
        if ticks_left <= 0:
            break
        beats.append(beat("bulk", number, catchup, chance.choice((2, 5, 10, 10)) * SECOND // 10))
        ticks_left -= beats[-1].total

    promises = []
    for number in range(ticks // 20):
        signal = "joined" if number % 10 == 0 else "expired"
        promise = Promise(f"key:{number}", signal, start + chance.randrange(length))
        if number % 3 == 0:
            promise.edit_at = max(start, promise.at - chance.randrange(3 * SECOND))
            if chance.random() < 0.75:
                promise.moved_to = chance.randrange(promise.edit_at, start + length)
        promises.append(promise)
    if poison:
        instants = range(start + SECOND, start + length, 30 * SECOND)
        promises += [Promise(f"poison:{n}", "poison", at) for n, at in enumerate(instants)]
    return Workload(start, start + length, beats, promises)
