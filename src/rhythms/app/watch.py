"""`rhythms watch`: an engine that nudges Flow when a claim in a folder expires, with no YAML."""

import os
import shlex
from os import PathLike
from pathlib import Path

from pydantic import ValidationError

from rhythms.app.engine import Engine
from rhythms.deployment.validation import messages
from rhythms.model.clock import Clock
from rhythms.model.errors import InvalidInput
from rhythms.pipelines import Workflow
from rhythms.schedule import Duration
from rhythms.sources.claims import CLAIM_EXPIRED
from rhythms.sources.file_search import absolute
from rhythms.sources.flow_runs import BundlesAndRuns, is_flow_project
from rhythms.sources.keys import digest


def watch_engine(
    directory: str | PathLike[str],
    *,
    min_interval: Duration | None = None,
    flow_command: str = "flow",
    cwd: str | PathLike[str] | None = None,
    database: str | PathLike[str] | None = None,
    clock: Clock | None = None,
) -> Engine:
    """The engine that watches the bundles and Flow runs in `directory`. It has yet to be run.

    Flow runs in `cwd`: by default the Flow project that `directory` is in, else the current folder.
    The default `database` is in the user's folder of state, and there is one for each directory.
    """
    folder = _folder(directory, "directory")
    projects = (each for each in (folder, *folder.parents) if is_flow_project(str(each)))
    project = next(projects, Path.cwd()) if cwd is None else _folder(cwd, "cwd")
    flow = {"command": _words(flow_command), "cwd": str(project)}
    nudge = {"name": "nudge-flow", "on": CLAIM_EXPIRED, "steps": [{"name": "flow", "flow": flow}]}

    try:
        workflow = Workflow.model_validate(nudge)
    except ValidationError as error:
        faults = "; ".join(message for _, message in messages(error))
        raise InvalidInput(f"how to run Flow is not understood: {faults}", "flow_command") from None

    name = f"watch-{digest(folder)}"
    engine = Engine(database or _state_file(folder, name), name, clock=clock)
    engine.add_source(BundlesAndRuns("watch", folder, min_interval=min_interval))
    engine.include(workflow)
    return engine


def _folder(path: str | PathLike[str], field: str) -> Path:
    # Links stay as they are, so that the state outlives a swap of `current`.
    folder = os.path.normpath(absolute(path))
    if not os.path.isdir(folder):  # noqa: PTH112 - Path.is_dir can raise
        raise InvalidInput(f'"{folder}" is not a folder; create it, or check the path', field)
    return Path(folder)


def _words(command: str) -> list[str]:
    try:
        program, *arguments = shlex.split(command)
    except ValueError:
        message = 'Flow\'s command is empty or has an open quote; write one such as "npx flow"'
        raise InvalidInput(message, "flow_command") from None
    # A path that was typed in a shell counts from there, though Flow runs elsewhere.
    is_here = os.sep in program and os.path.exists(program)  # noqa: PTH110
    return [absolute(program) if is_here else program, *arguments]


def _state_file(folder: Path, name: str) -> Path:
    state = Path(absolute(os.environ.get("XDG_STATE_HOME") or "~/.local/state"), "rhythms")
    if state.resolve().is_relative_to(folder.resolve()):
        raise InvalidInput(
            f'the state would be kept in "{state}", inside the watched folder; '
            "name a database outside it with --db",
            "database",
        )
    return state / f"{name}.db"
