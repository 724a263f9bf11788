"""The kinds of value that a step's keys take, by what may be written in them."""

import json
from collections.abc import Callable, Iterator, Mapping
from datetime import timedelta
from typing import Annotated, Any

from pydantic import BeforeValidator, PlainValidator, ValidationError, WithJsonSchema

from rhythms.actions.keys import Fault, Keys, Location, validation_error
from rhythms.actions.templates.sandbox import to_json, to_text
from rhythms.actions.templates.template import VARIABLE, Template
from rhythms.model.limits import checked_count, checked_name, unquoted
from rhythms.schedule import Duration, parse_duration

_STORED = "is stored in the database, so it cannot take a ${NAME}; write the value itself"


def plain_text(value: object) -> str:
    """`value` as text. YAML reads some text that is not quoted as a number or a truth value."""
    if not isinstance(value, str | int | float):
        raise ValueError('must be text; put it in quotes if it starts with "{" or "["')
    return str(value) if isinstance(value, float) else to_text(value)


def template(value: object) -> Template:
    """Text that may hold expressions and variables."""
    return Template(plain_text(value))


def stored_template(value: object) -> Template:
    """Text that may hold expressions, but no variables."""
    if (text := template(value)).has_variables:
        raise ValueError(_STORED)
    return text


def setting(value: object) -> Template:
    """Text that may hold variables, but no expressions: data must not choose it."""
    if (text := template(value)).has_expressions:
        raise ValueError("cannot take {{ }}, as data must not choose it; write it, or use ${NAME}")
    if not text.strip():
        raise ValueError("is empty; write a value")
    return text


def stored_text(value: object) -> str:
    """Text that is stored as it is written."""
    if VARIABLE.search(text := plain_text(value)):
        raise ValueError(_STORED)
    return text


def stored_name(value: object) -> str:
    """The name of a workflow, step or signal."""
    return checked_name(stored_text(value), "a name")


def validate_each(
    values: Mapping[str, Any] | list[Any] | tuple[Any, ...], check: Callable[[Any], Any]
) -> dict[Any, Any]:
    """What `check` makes of each value, by key or index. All its errors are raised together."""
    checked, faults = {}, []
    for key, value in values.items() if isinstance(values, Mapping) else enumerate(values):
        try:
            checked[key] = check(value)
        except ValidationError as error:
            faults += [Fault((key, *fault["loc"]), fault["msg"]) for fault in error.errors()]
        except ValueError as error:
            faults.append(Fault((key,), str(error)))
    if faults:
        raise validation_error(faults)
    return checked


def tree(value: object, leaf: Callable[[object], object]) -> Any:
    """JSON whose strings have passed through `leaf`."""
    if isinstance(value, Mapping):
        return validate_each(value, lambda item: tree(item, leaf))
    if isinstance(value, list | tuple):
        return list(validate_each(value, lambda item: tree(item, leaf)).values())
    try:
        return leaf(value) if isinstance(value, str) else json.loads(to_json(value))
    except TypeError as error:
        raise ValueError(str(error)) from None


def templates_in(value: object, at: Location = ()) -> Iterator[tuple[Location, Template]]:
    """Every template in a model or in JSON, with its path of keys."""
    if isinstance(value, Template):
        yield at, value
    elif isinstance(value, Keys):
        for name, key in value.spellings().items():
            bare = key == value.shorthand and value.model_fields_set == {name}
            yield from templates_in(getattr(value, name), at if bare else (*at, key))
    elif isinstance(value, Mapping | list | tuple):
        for part, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from templates_in(item, (*at, part))


def _span(value: Duration) -> timedelta:
    if not (span := parse_duration(value)):
        raise ValueError("must be longer than zero; leave it out for the default")
    return span


def one_or_more(check: Callable[[object], Any]) -> PlainValidator:
    """Takes a list, or a bare value for a list of one."""

    def validate(value: object) -> tuple[Any, ...]:
        if isinstance(value, list | tuple):
            return tuple(validate_each(value, check).values())
        return (check(value),)

    return PlainValidator(validate, json_schema_input_type=str | list[str])


def whole_number(least: int, most: int) -> BeforeValidator:
    """Takes a whole number in a range."""
    return BeforeValidator(lambda value: checked_count(unquoted(value), "it", least, most))


SCALAR = WithJsonSchema({"type": ["string", "number", "boolean"]})

Text = Annotated[str, PlainValidator(template), SCALAR]
StoredText = Annotated[str, PlainValidator(stored_template), SCALAR]
Setting = Annotated[str, PlainValidator(setting), SCALAR]
Name = Annotated[str, BeforeValidator(stored_name)]
Json = Annotated[Any, PlainValidator(lambda value: tree(value, template))]
Span = Annotated[
    Duration,
    PlainValidator(_span),
    WithJsonSchema({"type": ["string", "number"], "examples": ["90s", "1h30m", "3d"]}),
]
