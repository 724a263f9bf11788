"""A function's parameters and result, as a stored call has them."""

import inspect
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from inspect import Parameter
from typing import Any

from rhythms.model.codec import Codec, Unresolved
from rhythms.model.errors import InvalidInput, did_you_mean
from rhythms.model.limits import encode_value
from rhythms.model.receptor import GiveUp, Unfit
from rhythms.model.results import refuse_generator
from rhythms.model.secrets import redact

# From Python 3.14 on, an annotation that names a later definition raises unless this is asked for.
_FORWARD_REFERENCES: dict[str, Any] = (
    {"annotation_format": 3} if sys.version_info >= (3, 14) else {}
)


class Signature:
    """Arguments are stored as a JSON object, by the name of their parameter.

    `*args` is a list under its name, and `**kwargs` adds its own names. The first `skip`
    parameters are supplied by the engine.
    """

    def __init__(self, function: Callable[..., object], *, skip: int = 0) -> None:
        whole = self.whole(function)
        self._signature = whole.replace(parameters=list(whole.parameters.values())[skip:])
        self.result = Codec("the result", whole.return_annotation, function)
        self._parameters = dict(self._signature.parameters)
        self._codecs = {
            name: Codec(name, each.annotation, function) for name, each in self._parameters.items()
        }
        kinds = {each.kind: name for name, each in self._parameters.items()}
        self._variadic = kinds.get(Parameter.VAR_POSITIONAL)
        self._keywords = kinds.get(Parameter.VAR_KEYWORD)
        self._parameters.pop(self._keywords or "", None)
        self._all_named = kinds.keys() <= {Parameter.POSITIONAL_OR_KEYWORD}
        self._required = [
            name
            for name, each in self._parameters.items()
            if each.default is Parameter.empty and name != self._variadic
        ]

    @property
    def parameters(self) -> list[Parameter]:
        return list(self._signature.parameters.values())

    @staticmethod
    def whole(function: Callable[..., object]) -> inspect.Signature:
        """All of a function's parameters."""
        try:
            return inspect.signature(function, **_FORWARD_REFERENCES)
        except ValueError:
            # A built-in may have no signature.
            return inspect.signature(lambda *args, **kwargs: None)

    def positional(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[Sequence[Any], Mapping[str, Any]]:
        """The same arguments, with as few of them as possible given by keyword."""
        if kwargs:
            with suppress(TypeError):
                bound = self._signature.bind(*args, **kwargs)
                return bound.args, bound.kwargs
        return args, dict(kwargs)

    def encode_result(self, result: object) -> str | None:
        """A result as JSON. If it cannot be stored, the call fails for good."""
        try:
            refuse_generator(result)
            encoded = self.result.encode(result)
            return None if encoded is None else encode_value(encoded, "the result")
        except InvalidInput as error:
            raise GiveUp(f"the function did run, but what it returned is lost: {error}") from None

    def check_names(self, names: Sequence[str], option: str) -> None:
        """Refuse an `option` that names an argument which the function does not take."""
        for name in names:
            if name not in self._parameters and self._keywords is None:
                known = did_you_mean(name, self._parameters) or (
                    f"; it takes {', '.join(self._parameters) or 'none'}"
                )
                raise InvalidInput(f'{option}: there is no argument "{name}"{known}', option)

    def encode(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], also: Sequence[str] = ()
    ) -> str:
        """A call's arguments as JSON. Defaults are left out, except for those named in `also`."""
        if self._all_named and not kwargs and len(args) == len(self._parameters):
            given = dict(zip(self._parameters, args, strict=True))
        else:
            given = self._bind(args, kwargs, also)
        encoded = {name: self._apply(Codec.encode, name, value) for name, value in given.items()}
        try:
            return encode_value(encoded, "the call")
        except InvalidInput:
            # Name the argument that is at fault, if one alone is.
            for name, value in encoded.items():
                encode_value(value, name)
            raise

    def decode(self, stored: Mapping[str, Any]) -> tuple[Sequence[Any], Mapping[str, Any]]:
        """The positional and the keyword arguments of a stored call."""
        for name in self._required:
            if name not in stored:
                raise InvalidInput(f"{name}: this argument is missing", name)
        values = {name: self._apply(Codec.decode, name, value) for name, value in stored.items()}
        if self._all_named:
            return (), values
        bound = self._signature.bind_partial()
        bound.arguments.update({n: values.pop(n) for n in self._parameters if n in values})
        bound.apply_defaults()
        return bound.args, bound.kwargs | values

    def decode_or_hold(self, stored: Mapping[str, Any]) -> tuple[Sequence[Any], Mapping[str, Any]]:
        """`decode` for an attempt. If the arguments do not fit the function, the call is held."""
        try:
            return self.decode(stored)
        except InvalidInput as error:
            raise Unfit(f"its arguments do not fit the function: {error}") from None

    def json_schema(self) -> str:
        """The JSON Schema of the stored arguments. It refuses a type that cannot be stored."""
        properties, definitions = self._schemas()
        with suppress(Unresolved):
            _ = self.result.type is Any or self.result.scalar or self.result.adapter
        for name, each in self._parameters.items():
            if name == self._variadic:
                properties[name] = {"type": "array", "items": properties[name]}
            elif each.default is not Parameter.empty:
                with suppress(InvalidInput):
                    properties[name]["default"] = self._codecs[name].encode(each.default)
        others = False if self._keywords is None else properties.pop(self._keywords) or True
        schema = {
            "type": "object",
            "properties": properties,
            "required": self._required,
            "additionalProperties": others,
            **definitions,
        }
        return json.dumps(_without_secret_defaults(schema))

    def _bind(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], also: Sequence[str]
    ) -> dict[str, Any]:
        try:
            given = self._signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise InvalidInput(str(error)) from None
        for name, value in given.pop(self._keywords or "", {}).items():
            if name in self._parameters:
                raise InvalidInput(f"{name}: this name is also that of a parameter", name)
            given[name] = value
        for name in also:
            if name in self._parameters and name not in (*given, self._variadic):
                given[name] = self._parameters[name].default
        return given

    def _apply(self, convert: Callable[[Codec, Any], Any], name: str, value: Any) -> Any:
        if name == self._variadic:
            if not isinstance(value, list | tuple):
                raise InvalidInput(f"{name}: input should be a list", name)
            return [convert(self._codecs[name], each) for each in value]
        if name in self._parameters:
            return convert(self._codecs[name], value)
        if self._keywords is None:
            raise InvalidInput(f"{name}: the function takes no such argument", name)
        return convert(self._codecs[self._keywords], value)

    def _schemas(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The schema of each parameter, and the `$defs` that they refer to."""
        properties: dict[str, Any] = {name: {} for name in self._codecs}
        adapters = []
        for name, codec in self._codecs.items():
            with suppress(Unresolved):
                if codec.scalar:
                    properties[name] = {"type": codec.scalar}
                elif codec.type is not Any and codec.adapter.pydantic_complete:
                    adapters.append((name, "validation", codec.adapter))
        if not adapters:
            return properties, {}
        from pydantic import PydanticInvalidForJsonSchema, TypeAdapter

        try:
            schemas, definitions = TypeAdapter.json_schemas(adapters)  # type: ignore[arg-type]
        except PydanticInvalidForJsonSchema:
            # A type with a validator of its own can be stored without having a schema.
            return properties, {}
        return properties | {name: schema for (name, _), schema in schemas.items()}, definitions


def _without_secret_defaults(schema: Any) -> Any:
    """A default may have been read from the environment."""
    if isinstance(schema, list):
        return [_without_secret_defaults(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        name: _without_secret_defaults(value)
        for name, value in schema.items()
        if name != "default" or redact(text := json.dumps(value)) == text
    }
