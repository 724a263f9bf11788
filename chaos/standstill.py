"""Finds due work that stood still while health was green, from the ledger and the history."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple


class Span(NamedTuple):
    start: int
    end: int


def standstills(
    waits: Sequence[Span], calls: Iterable[Span], unhealthy_at: Iterable[int], end: int, limit: int
) -> Iterator[Span]:
    """The spans of at least `limit` in which one receptor had work due, and nothing happened.

    A wait is from when a delivery fell due until it began. A call of the receptor breaks a
    standstill, and so does any replica's finding that the deployment is unhealthy.
    """
    quiet_from = 0
    for each in sorted([*calls, *(Span(at, at) for at in [*unhealthy_at, end])]):
        if each.start - quiet_from >= limit:
            due_from = min((w.start for w in waits if w.end >= each.start), default=each.start)
            if each.start - (start := max(due_from, quiet_from)) >= limit:
                yield Span(start, each.start)
        quiet_from = max(quiet_from, each.end)
