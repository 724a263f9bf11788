"""Crontabs that run as they are, as part of an engine's deployment."""

from collections.abc import Callable, Iterable
from os import PathLike
from pathlib import Path

from rhythms.actions import Workspace
from rhythms.deployment import Loaded
from rhythms.deployment.crontab import load_crontabs


class CrontabOrigin:
    """Files and folders of crontabs, for `engine.add_origin`. A `system` one has a user column."""

    def __init__(
        self,
        paths: Iterable[str | PathLike[str]],
        workspace: Callable[[], Workspace],
        *,
        system: bool = False,
        inherit_env: bool = False,
    ) -> None:
        self._paths = [Path(path).absolute() for path in paths]
        self._workspace = workspace
        self._system = system
        self._inherit_env = inherit_env

    def paths(self) -> list[Path]:
        return list(self._paths)

    def fingerprints(self) -> dict[str, str]:
        # Each job is a receptor too, so the files have to be read at every boot anyway.
        return {}

    def load(self, *, templates: bool) -> list[Loaded]:
        return load_crontabs(
            self._paths,
            system=self._system,
            workspace=self._workspace(),
            inherit_env=self._inherit_env,
        )
