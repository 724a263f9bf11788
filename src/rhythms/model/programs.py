"""Tells a new release of a program from another program whose module has the same name.

Two services that are both `main.py` may share a deployment, and neither may retire what the other
declares. A module is taken for a new release only on evidence, since the other mistake merely
leaves a receptor to be removed by hand.
"""

from collections.abc import Mapping
from typing import NamedTuple
from zlib import crc32

SAMPLED_LINES = 64


class Program(NamedTuple):
    """What is remembered of a module, to compare the next one of its name with."""

    file: str
    # The script or module that the process was started with.
    entry_point: str
    # The lowest hashes of its lines: a MinHash sketch, to estimate how alike two files are.
    lines: list[int]
    # The names of its receptors.
    names: list[str]
    # A hash of the patterns and schedules that start its receptors, without their names.
    triggers: str


def sample_lines(source: bytes) -> list[int]:
    """The `lines` of a `Program` whose text is `source`."""
    lines = filter(None, map(bytes.strip, source.splitlines()))
    return sorted(set(map(crc32, lines)))[:SAMPLED_LINES]


def earlier_release(program: Program, known: Mapping[str, Program | None]) -> str | None:
    """The origin of which `program` is a new release, if any of the `known` ones is.

    An origin with no stored `Program` matches any module.
    """
    shared = {
        origin: len(set(program.names).intersection(other.names))
        for origin, other in known.items()
        if other is not None
    }
    if any(shared.values()):
        return max(shared, key=shared.__getitem__)
    return next(
        (origin for origin, other in known.items() if other is None or _resembles(program, other)),
        None,
    )


def _resembles(one: Program, other: Program) -> bool:
    if one.file != other.file and one.triggers != other.triggers:
        return False
    if one.lines == other.lines:
        # A shared module may declare different things in each program that imports it.
        return one.entry_point == other.entry_point
    sample = set(sorted({*one.lines, *other.lines})[:SAMPLED_LINES])
    ours, theirs = sample.intersection(one.lines), sample.intersection(other.lines)
    return 2 * len(ours & theirs) >= max(len(ours), len(theirs))
