"""Stores a value as JSON by its annotation, and makes sure that it comes back as it went in."""

import json
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from datetime import datetime
from functools import cached_property
from inspect import Parameter, unwrap
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, get_type_hints

from rhythms.model.errors import InvalidInput

if TYPE_CHECKING:
    from pydantic import TypeAdapter, ValidationError

# JSON holds a value of exactly one of these types as it is, so pydantic need not be imported.
_SCALARS: Mapping[object, str] = {
    int: "integer",
    str: "string",
    bool: "boolean",
    type(None): "null",
}

_dumps = json.JSONEncoder(allow_nan=False).encode


class Codec:
    """Encodes and decodes one of a function's arguments, or its result.

    Its errors are `InvalidInput`, and begin with `name`. They never quote the value.
    """

    def __init__(self, name: str, annotation: object, function: Callable[..., object]) -> None:
        self.name = name
        self._annotation = Any if annotation is Parameter.empty else annotation
        self._function = function

    @cached_property
    def type(self) -> Any:
        """The annotation. One that is written as text may name what is defined only later."""
        holder = SimpleNamespace(__annotations__={"value": self._annotation})
        names = getattr(unwrap(self._function), "__globals__", {})
        try:
            return get_type_hints(holder, names, include_extras=True)["value"]
        except NameError as error:
            raise Unresolved(
                f"{self.name}: its annotation cannot be read, as {error}; "
                "define or import that at the top of the module",
                self.name,
            ) from None

    @cached_property
    def adapter(self) -> "TypeAdapter[Any]":
        from pydantic import PydanticUserError, TypeAdapter

        try:
            adapter: TypeAdapter[Any] = TypeAdapter(self.type)
        except PydanticUserError as error:
            reason = error.message.partition(". ")[0]
            raise InvalidInput(
                f"{self.name}: its type cannot be stored as JSON ({reason}); pass an id, "
                "a dataclass or a pydantic model",
                self.name,
            ) from None
        return adapter

    @property
    def scalar(self) -> str | None:
        """The JSON Schema type of an annotation that needs no adapter."""
        return _SCALARS.get(self.type) if isinstance(self.type, type) else None

    def encode(self, value: object) -> Any:
        """`value` as plain JSON data."""
        if self._is_scalar(value):
            return value
        from pydantic import ValidationError

        try:
            self.adapter.validate_python(value, strict=True)
            encoded = self._dump(value)
            returned = self._load(encoded)
        except ValidationError as error:
            raise self._misfit(error) from None
        except InvalidInput:
            raise
        except (TypeError, ValueError, RecursionError) as error:
            reason = str(error).strip().splitlines()[0]
            raise InvalidInput(
                f"{self.name} cannot be stored as JSON: {reason}", self.name
            ) from None
        if (place := _difference(value, returned)) is not None:
            remedy = "annotate it, or pass plain JSON" if self.type is Any else "change its type"
            raise InvalidInput(
                f"{self.name}{place} would not come back from JSON as it is; {remedy}", self.name
            )
        return encoded

    def decode(self, stored: Any) -> Any:
        """The value that plain JSON data stands for. A field that its type lacks is an error."""
        if self.type is Any or self._is_scalar(stored):
            return stored
        from pydantic import ValidationError

        try:
            return self._load(stored, extra="forbid")
        except ValidationError as error:
            if all(each["type"] in _EXTRA_FIELDS for each in error.errors()):
                # A model may allow extra fields, and then it keeps them.
                value = self._load(stored)
                if self._dump(value) == stored:
                    return value
            raise self._misfit(error) from None

    def _is_scalar(self, value: object) -> bool:
        return type(value) in _SCALARS and self.type in (type(value), Any)

    def _dump(self, value: object) -> Any:
        return self.adapter.dump_python(
            value, mode="json", by_alias=False, round_trip=True, warnings=False
        )

    def _load(self, stored: object, extra: Any = None) -> Any:
        return self.adapter.validate_json(_dumps(stored), extra=extra, by_alias=True, by_name=True)

    def _misfit(self, error: "ValidationError") -> InvalidInput:
        first = error.errors()[0]
        # The place of an error in a union also names the member that was tried.
        place = ".".join(str(each) for each in (self.name, *first["loc"]) if "[" not in str(each))
        return InvalidInput(f"{place}: {first['msg'][:1].lower()}{first['msg'][1:]}", self.name)


class Unresolved(InvalidInput):
    """An annotation names something that is not defined, or not yet."""


_EXTRA_FIELDS = ("extra_forbidden", "unexpected_keyword_argument")


def _difference(sent: Any, returned: Any) -> str | None:
    """The place at which two values differ, such as ".lines.0", or None if they are the same."""
    if isinstance(sent, datetime) and isinstance(returned, datetime):
        # In a repeated hour, Python calls no two zones' times equal.
        return None if sent.isoformat() == returned.isoformat() else ""
    if sent is returned or (sent == returned) is True:
        return None
    parts, returned_parts = _parts(sent), _parts(returned)
    if type(sent) is not type(returned) or not parts or parts.keys() != returned_parts.keys():
        return ""
    for name, part in parts.items():
        if (place := _difference(part, returned_parts[name])) is not None:
            return f".{name}{place}"
    return None


def _parts(value: Any) -> Mapping[Any, Any]:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if is_dataclass(value):
        return {each.name: getattr(value, each.name) for each in fields(value)}
    if hasattr(value, "__pydantic_private__"):
        return dict(value) | (value.__pydantic_private__ or {})
    return {}
