"""What expressions see: the signal, the steps so far, and the failure."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from typing import Any

from rhythms.actions.action import ValueOf
from rhythms.actions.hiding import reveal
from rhythms.actions.sandbox import SANDBOX
from rhythms.model.signal import Signal
from rhythms.workflows.journal import StepSummary

SIGNAL_KEYS = tuple(each.name for each in fields(Signal))
STEP_KEYS = ("output", "json", "stderr", "state", "error")
FAILURE_KEYS = ("step", "error", "output", "stderr")
WORKFLOW_KEYS = ("name", "delivery_id")

_FALSE = {"", "false", "null", "0", "[]", "{}"}


class Output(str):
    """What a step printed. In a condition, "false" must not pass for true."""

    def __bool__(self) -> bool:
        return self.strip().lower() not in _FALSE


class StepResult(Mapping[str, Any]):
    """One step. Its output is parsed only if an expression asks for `json`."""

    def __init__(self, name: str, step: StepSummary | None, value_of: ValueOf | None) -> None:
        self._name = name
        self._step = step
        self._value_of = value_of
        self._values: dict[str, Any] = {
            "stderr": step.stderr if step else "",
            "state": step.state.value if step else "pending",
            "error": step.error if step else None,
        }

    def __getitem__(self, key: str) -> Any:
        if key in ("output", "json") and key not in self._values:
            self._values[key] = self._output() if key == "output" else self._json()
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return (key for key in STEP_KEYS if key != "json")

    def __len__(self) -> int:
        return len(STEP_KEYS) - 1

    def _output(self) -> Output:
        step = self._step
        if step and self._value_of:
            return Output(reveal(step.output, step.variables, self._value_of))
        return Output(step.output if step else "")

    def _json(self) -> Any:
        try:
            return json.loads(self["output"])
        except (ValueError, RecursionError) as error:
            return SANDBOX.undefined(f'the output of "{self._name}" is not JSON ({error})')


def expression_names(
    workflow: str,
    delivery_id: int,
    signal: Signal,
    steps: Iterable[tuple[str, StepSummary | None]],
    failed: StepSummary | None,
    value_of: ValueOf | None,
) -> dict[str, Any]:
    """The names that an expression can start from."""
    names = {
        "workflow": {"name": workflow, "delivery_id": delivery_id},
        "signal": {key: getattr(signal, key) for key in SIGNAL_KEYS},
        "steps": {name: StepResult(name, step, value_of) for name, step in steps},
    }
    if failed is not None:
        names["failure"] = {
            "step": failed.name,
            "error": failed.error,
            "output": failed.output,
            "stderr": failed.stderr,
        }
    return names
