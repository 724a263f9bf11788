"""What one origin declares: the deployment's folder, one crontab, or one Python module."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from rhythms.model.errors import Problem
from rhythms.model.instance import encode_schedule
from rhythms.model.programs import Program
from rhythms.model.receptor import Receptor
from rhythms.model.rhythm import Rhythm

FOLDER = "folder"
# A crontab's origin is this prefix and its path.
CRONTAB = "crontab:"


@dataclass(frozen=True, slots=True)
class Declarations:
    """The valid declarations of `origin`, and the problems with the rest.

    `origin` is "folder", "crontab:PATH" or "module:NAME". What an origin no longer declares is
    retired only if it is `complete` and has no problems. `places` gives "file:line" for a
    rhythm's name.
    """

    origin: str
    rhythms: Sequence[Rhythm] = ()
    receptors: Sequence[Receptor] = ()
    problems: Sequence[Problem] = ()
    places: Mapping[str, str] = field(default_factory=dict)
    complete: bool = True
    # The zone of schedules that state none, if it is not the engine's.
    timezone: str | None = None
    # The `retention` that its files state, in microseconds.
    retention: int | None = None
    # See `model.versions`. A module also has the `program` that it belongs to.
    version: str = ""
    program: Program | None = None
    # By receptor, the "file:line" at which it states its limits.
    limit_places: Mapping[str, str] = field(default_factory=dict)

    def canonical(self, zone: str) -> object:
        """The declarations in a canonical form, which every process hashes to the same version."""
        receptors = sorted(
            (r.name, r.patterns, r.overlap, r.throttles, r.at_most_once, r.definition)
            for r in self.receptors
        )
        rhythms = sorted(
            (r.name, encode_schedule(r.schedule, zone), r.policy_json, r.signal, r.payload_json)
            for r in self.rhythms
        )
        return receptors, rhythms

    def names(self) -> list[tuple[str, str]]:
        """The kind and the name of each declaration."""
        rhythms = [("rhythm", each.name) for each in self.rhythms]
        return rhythms + [("receptor", each.name) for each in self.receptors]


def origin_in_words(origin: str) -> str:
    """An origin as a message names it."""
    return "the deployment's folder" if origin == FOLDER else f"the {origin.replace(':', ' ', 1)}"
