"""Gives a step its own copy of the data among its arguments.

A replay does not call a finished step, so a change that the step made to the workflow's own list
would be there on the first pass alone. A client or a session is passed as it is, and so is a
dataclass or a model that holds one.
"""

from collections import Counter, OrderedDict, defaultdict, deque
from copy import deepcopy
from dataclasses import fields, is_dataclass
from enum import Enum
from typing import Any, TypeVar

T = TypeVar("T")

_PLAIN = frozenset((str, int, float, bool, bytes, type(None)))
_MAPPINGS = (dict, defaultdict, OrderedDict, Counter)
_COLLECTIONS = (list, set, deque)


def copy_data(arguments: tuple[T, ...]) -> tuple[T, ...]:
    """The arguments, with a deep copy of each piece of data, and every other object as it is."""
    if _PLAIN.issuperset(map(type, arguments)):
        return arguments
    shared: dict[int, Any] = {}
    _is_data(arguments, shared, {})
    return deepcopy(arguments, shared)


def _is_data(value: Any, shared: dict[int, Any], known: dict[int, bool]) -> bool:
    """Whether `value` is data throughout. What must not be copied is added to `shared`, by id."""
    kind = type(value)
    if kind in _PLAIN or kind is bytearray:
        return True
    if id(value) in known:
        return known[id(value)]
    known[id(value)] = True
    is_model = False
    if kind in _MAPPINGS:
        parts = [*value, *value.values()]
        if (factory := getattr(value, "default_factory", None)) is not None:
            shared[id(factory)] = factory
    elif kind in _COLLECTIONS or kind is tuple or _is_named_tuple(value):
        parts = list(value)
    elif (held := _fields(value)) is not None:
        parts, is_model = held, True
    else:
        shared[id(value)] = value
        known[id(value)] = _is_constant(value)
        return known[id(value)]
    known[id(value)] = sum(_is_data(each, shared, known) for each in parts) == len(parts)
    if is_model and not known[id(value)]:
        shared[id(value)] = value
    return known[id(value)]


def _is_named_tuple(value: object) -> bool:
    return isinstance(value, tuple) and hasattr(value, "_fields") and not hasattr(value, "__dict__")


def _fields(value: Any) -> list[Any] | None:
    """All that a dataclass or a pydantic model holds, if it is compared by that."""
    kind: Any = type(value)
    if kind.__eq__ is object.__eq__:
        return None
    held = list(getattr(value, "__dict__", {}).values())
    if is_dataclass(kind):
        return held + [getattr(value, each.name, None) for each in fields(kind)]
    if hasattr(kind, "__pydantic_fields__"):
        others = (value.__pydantic_extra__, value.__pydantic_private__)
        return held + [each for group in others if group for each in group.values()]
    return None


def _is_constant(value: object) -> bool:
    """Whether it is like a date or a `Decimal`: compared and hashed by a value that is fixed."""
    kind: Any = type(value)
    by_value = kind.__eq__ is not object.__eq__ and kind.__hash__ is not None
    return by_value or isinstance(value, Enum)
