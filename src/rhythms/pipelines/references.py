"""Checks a workflow's steps against each other: their names, and what their expressions use."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from rhythms.actions.fields import templates_in
from rhythms.actions.keys import Fault, Location
from rhythms.actions.templates.template import Template
from rhythms.model.errors import did_you_mean
from rhythms.pipelines.results import FAILURE_KEYS, SIGNAL_KEYS, STEP_KEYS, WORKFLOW_KEYS
from rhythms.pipelines.step import Step

_KEYS = {"signal": SIGNAL_KEYS, "workflow": WORKFLOW_KEYS, "failure": FAILURE_KEYS}


def faults_between_steps(keys: Mapping[str, Any]) -> Iterator[Fault]:
    """The faults that no step shows alone. A step that is invalid still counts by its name."""
    placed: list[tuple[Location, Any]] = [
        ((section, index), step)
        for section in ("steps", "on_failure")
        if isinstance(steps := keys.get(section), list | tuple)
        for index, step in enumerate(steps)
    ]
    names = [_name(step) for _, step in placed]
    earlier: dict[str, None] = {}
    for (at, written), name in zip(placed, names, strict=True):
        if name in earlier:
            yield Fault((*at, "name"), f'another step is named "{name}"; rename one of them')
        with suppress(ValidationError):
            for location, text in templates_in(Step.model_validate(written), at):
                faults = _faults(text, earlier, names, failing=at[0] == "on_failure")
                yield from (Fault(location, fault) for fault in dict.fromkeys(faults))
        if name:
            earlier[name] = None


def _name(step: object) -> str:
    if isinstance(step, Step):
        return step.name
    return str(step.get("name") or "") if isinstance(step, Mapping) else ""


def _faults(
    text: Template, earlier: Mapping[str, None], every: Sequence[str], *, failing: bool
) -> Iterator[str]:
    for name in sorted(text.names):
        if name == "failure" and not failing:
            yield "failure is known only to the steps of on_failure"
        elif name == "payload":
            yield '"payload" is unknown; write signal.payload'
        elif name in earlier:
            yield f'"{name}" is unknown; write steps.{name}'
        elif name != "steps" and name not in _KEYS:
            hint = did_you_mean(name, ["steps", *_KEYS]) or (
                '; start from signal, steps or workflow, and write a key with "-" as ["a-key"]'
            )
            yield f'"{name}" is unknown{hint}'
    for path in text.paths:
        match path:
            case ("steps", step) if step in earlier:
                pass
            case ("steps", step) if step in every:
                yield f'the step "{step}" has not run by then; only earlier steps have results'
            case ("steps", step):
                yield f'no step is named "{step}"{did_you_mean(step, earlier)}'
            case ("steps", _, key) if key not in STEP_KEYS:
                yield _no_such_key("a step", key, STEP_KEYS)
            case (name, key) if name in _KEYS and key not in _KEYS[name]:
                yield _no_such_key(name, key, _KEYS[name])


def _no_such_key(owner: str, key: str, known: Sequence[str]) -> str:
    return f'{owner} has no "{key}"' + (did_you_mean(key, known) or f"; it has {', '.join(known)}")
