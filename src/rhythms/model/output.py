"""What commands print: how it is cut into chunks to store, and into pages and lines to read.

A place in the output of one try is an offset in bytes, counted after masking and over both
streams. What is dropped keeps its offsets, so a gap between two chunks says how much is missing.
"""

import base64
import struct
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Protocol

from rhythms.model.errors import DatabaseError
from rhythms.model.limits import MEBIBYTE
from rhythms.model.receptor import Event, EventKind

# One try keeps this much of its start, and as much of its end.
KEPT_HALF = 50 * MEBIBYTE
# A line that has not ended at this many characters is passed on as it is.
LONGEST_LINE = 64 * 1024

# What precedes each segment in a chunk: whether it is of standard error, and its length.
_HEADER = struct.Struct("!?I")


class Stream(StrEnum):
    """Where text was printed. `dropped` is the mark that stands for text which was not kept."""

    STDOUT = "stdout"
    STDERR = "stderr"
    DROPPED = "dropped"


class Segment(NamedTuple):
    """Bytes that were read from one stream."""

    stream: Stream
    data: bytes


class Chunk(NamedTuple):
    """The `size` bytes from the offset `start`, as `pack` compressed them."""

    start: int
    size: int
    # Base 64, since the store reads rows, and exports them, as JSON.
    data: str


class OutputSink(Protocol):
    """Takes what one try at a step prints."""

    def write(self, segment: Segment) -> None:
        """Have it stored within a second. This blocks only while much is waiting."""

    def close(self, *, in_journal: bool = False) -> None:
        """Store the rest, unless nothing is stored yet and the journal is about to hold it all."""


@dataclass(frozen=True, slots=True)
class OutputPart:
    """Text from one stream. A byte that is not UTF-8 is a lone surrogate, as in `os.fsdecode`."""

    stream: Stream
    text: str


@dataclass(frozen=True, slots=True)
class OutputSummary:
    """One try at a step, and how many bytes it has printed. A function's `step` is empty."""

    step: str
    try_number: int
    size: int
    in_journal: bool
    """Whether it is so short that only the event which ends the try holds it."""


@dataclass(frozen=True, slots=True)
class OutputPage:
    """The bytes from `start` to `end` of the `size` that one try has printed so far."""

    step: str
    try_number: int
    start: int
    end: int
    size: int
    parts: list[OutputPart]

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts)


@dataclass(frozen=True, slots=True)
class OutputMatch:
    """A line that a search found, without its control sequences."""

    receptor: str
    delivery_id: int
    step: str
    try_number: int
    line: str


def pack(start: int, segments: Sequence[Segment]) -> Chunk:
    framed = b"".join(
        piece
        for stream, data in segments
        for piece in (_HEADER.pack(stream is Stream.STDERR, len(data)), data)
    )
    data = base64.b64encode(zlib.compress(framed, level=1)).decode()
    return Chunk(start, sum(len(each.data) for each in segments), data)


def unpack(chunk: Chunk) -> Iterator[Segment]:
    try:
        framed, place = zlib.decompress(base64.b64decode(chunk.data)), 0
    except (ValueError, zlib.error) as error:
        raise DatabaseError(f"the output from byte {chunk.start:,} is corrupt: {error}") from None
    while place < len(framed):
        is_stderr, length = _HEADER.unpack_from(framed, place)
        place += _HEADER.size + length
        yield Segment(Stream.STDERR if is_stderr else Stream.STDOUT, framed[place - length : place])


def to_bytes(text: str) -> bytes:
    """The bytes that were printed."""
    return text.encode(errors="surrogateescape")


def numbered_tries(journal: Iterable[Event]) -> Iterator[tuple[Event, int]]:
    """Each event, and how many tries its step had begun by then."""
    begun: Counter[str | None] = Counter()
    for event in journal:
        if event.kind in (EventKind.STEP_STARTED, EventKind.TRIES_DROPPED):
            begun[event.step] += event.detail.get("tries", 1)
        yield event, begun[event.step]


class Lines:
    """Joins text into lines. Each stream has its own, since one may cut into a line of another."""

    def __init__(self) -> None:
        self._unfinished: dict[Stream, str] = {}

    def feed(self, stream: Stream, text: str) -> list[tuple[Stream, str]]:
        """The lines that `text` completes."""
        earlier = self.flush() if stream is Stream.DROPPED else []
        *lines, rest = (self._unfinished.pop(stream, "") + text).split("\n")
        if len(rest) < LONGEST_LINE:
            self._unfinished[stream] = rest
        else:
            lines.append(rest)
        return earlier + [(stream, line) for line in lines]

    def flush(self) -> list[tuple[Stream, str]]:
        """The lines that are unfinished."""
        unfinished, self._unfinished = self._unfinished, {}
        return [(stream, line) for stream, line in unfinished.items() if line]
