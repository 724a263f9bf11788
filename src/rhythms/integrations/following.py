"""Keeping a workflow's commands with an engine that a test has moved to another database."""

from dataclasses import replace
from typing import TYPE_CHECKING, cast

from rhythms.app.engine import Engine
from rhythms.app.registry import Declared
from rhythms.model.signal import Signal

if TYPE_CHECKING:
    from rhythms.pipelines.interpreter import Interpreter


def following(engine: Engine, declared: Declared) -> Declared:
    """`declared`, but a `rhythms` that its steps call finds `engine` where it is by then.

    Otherwise it would find the database of when the workflow was included, which is the real one.
    """
    if not hasattr(declared.receptor.handler, "workspace"):
        return declared
    runner = cast("Interpreter", declared.receptor.handler)

    def run(signal: Signal) -> str | None:
        present = replace(runner.workspace, variables=engine.workspace().variables)
        return replace(runner, workspace=present)(signal)

    return declared._replace(receptor=replace(declared.receptor, handler=run))
