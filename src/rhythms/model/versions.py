"""Which version of an origin is in force, while replicas of several releases share a deployment."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from hashlib import blake2b

from rhythms.model.clock import MINUTE
from rhythms.model.programs import Program
from rhythms.schedule.instants import Micros

# An older live version seeds only after the newer has been gone this long, so that a replica
# which crashes and returns changes no schedule.
TAKEOVER_DELAY = 10 * MINUTE
VERSIONS_REMEMBERED = 100


@dataclass(frozen=True, slots=True)
class Versions:
    """What a deployment remembers about the versions of one origin."""

    # The order in which versions were first seen, or applied. Ranks compare across origins.
    ranks: Mapping[str, int] = field(default_factory=dict)
    # The version whose declarations the database holds.
    seeded: str | None = None
    # Whether `apply` chose that version, in which case no other that has been seen may seed.
    applied: bool = False
    # When the last process of that version went, if one of an older version is still live.
    abandoned_at: Micros | None = None
    # For a module, the program that it belongs to.
    program: Program | None = None

    def rank(self, version: str | None) -> int:
        """Higher is newer. A version that is not remembered is the oldest."""
        return self.ranks.get(version or "", 0)

    def with_newest(self, version: str, rank: int) -> "Versions":
        """With `version` ranked above all others, which ends the decision of an earlier `apply`."""
        kept = sorted(self.ranks, key=self.rank)[1 - VERSIONS_REMEMBERED :]
        ranks = {each: self.ranks[each] for each in kept} | {version: rank}
        return replace(self, ranks=ranks, applied=False)

    def in_force(self, version: str, live: Collection[str], now: Micros, *, booting: bool) -> bool:
        """Whether a process that holds `version` may seed, beside those that hold the `live` ones.

        An older version that is `booting` with no newer one alive is a rollback, and seeds at once.
        """
        if self.applied:
            return version == self.seeded
        if any(self.rank(each) > self.rank(version) for each in live):
            return False
        if booting or self.rank(version) >= self.rank(self.seeded):
            return True
        return self.takeover_at is not None and now >= self.takeover_at

    @property
    def takeover_at(self) -> Micros | None:
        """When an older live version may seed, unless the seeded one returns first."""
        return None if self.abandoned_at is None else self.abandoned_at + TAKEOVER_DELAY

    def observed(self, live: Collection[str], now: Micros) -> "Versions":
        """With `abandoned_at` brought up to date, given the versions that live processes hold."""
        newest_live = max(map(self.rank, live), default=0)
        if self.applied or not 0 < newest_live < self.rank(self.seeded):
            return replace(self, abandoned_at=None)
        return replace(self, abandoned_at=min(self.abandoned_at or now, now))


def digest(*parts: object) -> str:
    """A short hash of values whose `repr` is the same in every process."""
    return blake2b(ascii(parts).encode(), digest_size=8).hexdigest()


def version_of(origin: str, source: str, declarations: object = None) -> str:
    """The name of a version. It starts with the hash of the source, which `same_source` reads."""
    return f"{digest(origin, source)}.{digest(declarations)}"


def same_source(version: str | None, other: str) -> bool:
    """Whether two versions have the same source, even if it declared different things in each."""
    return version is not None and version.partition(".")[0] == other.partition(".")[0]
