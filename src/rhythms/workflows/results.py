"""What expressions see: the signal, the steps so far, and the failure."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from typing import Any

from rhythms.actions.sandbox import SANDBOX
from rhythms.model.signal import Signal
from rhythms.workflows.journal import StepSummary

SIGNAL_KEYS = tuple(each.name for each in fields(Signal))
STEP_KEYS = ("output", "json", "stderr", "state", "error")
FAILURE_KEYS = ("step", "error", "output", "stderr")
WORKFLOW_KEYS = ("name", "delivery_id")


class StepResult(Mapping[str, Any]):
    """One step. Its output is parsed only if an expression asks for `json`."""

    def __init__(self, name: str, step: StepSummary | None) -> None:
        self._name = name
        self._values: dict[str, Any] = {
            "output": step.output if step else "",
            "stderr": step.stderr if step else "",
            "state": step.state.value if step else "pending",
            "error": step.error if step else None,
        }

    def __getitem__(self, key: str) -> Any:
        if key == "json" and key not in self._values:
            try:
                self._values[key] = json.loads(self._values["output"])
            except (ValueError, RecursionError) as error:
                fault = f'the output of "{self._name}" is not JSON ({error})'
                self._values[key] = SANDBOX.undefined(fault)
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


def expression_names(
    workflow: str,
    delivery_id: int,
    signal: Signal,
    steps: Iterable[tuple[str, StepSummary | None]],
    failed: StepSummary | None,
) -> dict[str, Any]:
    """The names that an expression can start from."""
    names = {
        "workflow": {"name": workflow, "delivery_id": delivery_id},
        "signal": {key: getattr(signal, key) for key in SIGNAL_KEYS},
        "steps": {name: StepResult(name, step) for name, step in steps},
    }
    if failed is not None:
        names["failure"] = {
            "step": failed.name,
            "error": failed.error,
            "output": failed.output,
            "stderr": failed.stderr,
        }
    return names
