"""What an action needs to know of the deployment that it runs in."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

# What lets `rhythms`, called from a command, find the deployment that runs the command.
LOCATING_VARIABLES = ("RHYTHMS_DEPLOYMENT_FOLDER", "RHYTHMS_DB", "RHYTHMS_NAME")


@dataclass(frozen=True, slots=True)
class Workspace:
    """A deployment's folder, its variables (.env and `LOCATING_VARIABLES`), and its zone."""

    folder: Path = field(default_factory=Path.cwd)
    variables: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)
    timezone: str = "UTC"

    def environment(self) -> dict[str, str]:
        """The variables, overridden by the real environment.

        `LOCATING_VARIABLES` are never overridden, since they may come from options such as `--db`.
        """
        locating = {
            name: self.variables[name] for name in LOCATING_VARIABLES if name in self.variables
        }
        return {**self.variables, **os.environ, **locating}
