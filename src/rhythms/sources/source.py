"""What a source is, and what its scan gives the engine."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from operator import attrgetter
from threading import Event
from typing import Any, NamedTuple, Protocol, Self

from rhythms.model.deadline import Deadline
from rhythms.model.errors import Problem


@dataclass(frozen=True)
class Reading:
    """What a source found in one `place`, such as a file.

    A deadline that the place had before and now lacks is cancelled, unless its key is in `keep` or
    the reading is not `complete`. Places nest like paths, under the root "". A reading also covers
    the places beneath it that have no reading of their own.
    """

    place: str
    deadlines: Sequence[Deadline] = ()
    _: KW_ONLY
    keep: Collection[str] = ()
    problems: Sequence[Problem | str] = ()
    complete: bool = True

    @classmethod
    def failed(cls, place: str, *problems: Problem | str) -> Self:
        """The reading of a place that could not be read, and so keeps its deadlines."""
        return cls(place, problems=problems, complete=False)

    @cached_property
    def by_key(self) -> dict[str, Deadline]:
        """Its deadlines by key. If a key is repeated, the latest instant wins."""
        return {each.key: each for each in sorted(self.deadlines, key=attrgetter("at_micros"))}


class Arrival(NamedTuple):
    """One `version` of what is in a place. It emits once scans have found it for `settle`.

    `occurrence` also differs if the same version leaves and comes back. It is the signal's key, so
    a replica whose scan is out of date emits nothing for a file that has just been taken away.
    """

    place: str
    version: str
    occurrence: str
    settle: int
    signal: str
    payload: Mapping[str, Any]


class Source(Protocol):
    """Reads data, and says which deadlines it holds.

    A source may also have a `schedule` on which to be scanned, and a method `watch(changed,
    stopping)` that calls `changed()` to ask for a scan, until the event `stopping` is set.
    """

    @property
    def name(self) -> str:
        """Unique in the deployment."""

    def scan(self, stopping: Event, /) -> Iterable[Deadline | Reading | Arrival]:
        """Every deadline that the data holds now, alone or in readings. Raising cancels none.

        A long scan should give up once `stopping` is set.
        """


def places_above(place: str) -> Iterator[str]:
    """The places that `place` is beneath, the nearest first."""
    while place:
        yield (place := place.rpartition("/")[0])
