"""What one origin declares: the deployment's folder, one crontab, or one Python module."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from rhythms.model.errors import Problem
from rhythms.model.receptor import Receptor
from rhythms.model.rhythm import Rhythm

FOLDER = "folder"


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

    def names(self) -> list[tuple[str, str]]:
        """The kind and the name of each declaration."""
        rhythms = [("rhythm", each.name) for each in self.rhythms]
        return rhythms + [("receptor", each.name) for each in self.receptors]


def origin_in_words(origin: str) -> str:
    """An origin as a message names it."""
    return "the deployment's folder" if origin == FOLDER else f"the {origin.replace(':', ' ', 1)}"
