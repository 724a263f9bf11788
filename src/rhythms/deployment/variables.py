"""Resolves `${NAME}` in a file's schedule, whose value is stored and so cannot be a secret."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from rhythms.calendars import SCHEDULE_KEYS
from rhythms.deployment.documents import Document
from rhythms.deployment.settings import variable_value
from rhythms.model.errors import InvalidInput
from rhythms.model.rhythm import OPTIONS
from rhythms.model.secrets import is_secret
from rhythms.model.template import VARIABLE, TemplateError, collecting

_TIMING_KEYS = {*SCHEDULE_KEYS, *OPTIONS}
_FLAGS = {"true": True, "false": False}

_Change = Callable[[str, str], object]


def with_schedule_resolved(document: Document, environment: Mapping[str, str]) -> Document:
    """`document` with the variables in its schedule replaced, or a `TemplateError`."""
    faults: list[InvalidInput] = []

    def public_value(found: re.Match[str]) -> str:
        value = variable_value(found, environment)
        if is_secret(found[1], value):
            raise InvalidInput(
                f"{found[1]} is a secret, by its name or its value, and a schedule is stored and "
                "shown; use another variable"
            )
        return value.strip()

    def resolved(text: str, field: str) -> object:
        with collecting(faults, field):
            text = VARIABLE.sub(public_value, text)
        return _FLAGS.get(text.lower(), text)

    keys = _in_schedule(document.keys, resolved)
    if faults:
        raise TemplateError(faults)
    return document.with_keys(keys)


def schedule_variables(document: Document) -> list[str]:
    """The names of the variables that `with_schedule_resolved` looks up."""
    names: list[str] = []
    _in_schedule(document.keys, lambda text, _: names.extend(VARIABLE.findall(text)))
    return names


def _in_schedule(keys: Mapping[str, Any], change: _Change) -> dict[str, Any]:
    """`keys`, with `change` applied to each text in its schedule that has a variable.

    A workflow or a source has its schedule under `schedule`, and a template beside its name.
    """
    if "schedule" not in keys:
        return _in_timing(keys, change, "")
    own = keys["schedule"]
    if isinstance(own, Mapping):
        return {**keys, "schedule": _in_timing(own, change, "schedule.")}
    return {**keys, "schedule": _in_value(own, change, "schedule")}


def _in_timing(keys: Mapping[str, Any], change: _Change, within: str) -> dict[str, Any]:
    return {
        key: _in_value(value, change, f"{within}{key}") if key in _TIMING_KEYS else value
        for key, value in keys.items()
    }


def _in_value(value: object, change: _Change, field: str) -> object:
    match value:
        case str() if VARIABLE.search(value):
            return change(value, field)
        case list():
            return [_in_value(each, change, f"{field}.{at}") for at, each in enumerate(value)]
        case dict():
            return {key: _in_value(each, change, f"{field}.{key}") for key, each in value.items()}
    return value
