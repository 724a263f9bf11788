"""A workflow's `concurrency` and `rate`, as a file spells them."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import PlainValidator

from rhythms.actions.fields import Name, Span, validate_each, whole_number
from rhythms.actions.keys import Keys
from rhythms.model.throttling import LARGEST_CONCURRENCY, LARGEST_RATE, Limit, Rate


class LimitKeys(Keys):
    """How many runs may work at once, across replicas."""

    shorthand = "count"

    count: Annotated[int, whole_number(1, LARGEST_CONCURRENCY)]
    """The most that work at once."""
    per: Name | None = None
    """A parameter, or a key of the payload. Each of its values has a limit of its own."""
    shared: Name | None = None
    """Workflows, tasks and functions that give the same name draw on one limit."""


class RateKeys(Keys):
    """How many attempts may start in any span of `period`, across replicas."""

    count: Annotated[int, whole_number(1, LARGEST_RATE)]
    """The most that start in one period."""
    period: Span
    """The length of the span."""
    per: Name | None = None
    """A parameter, or a key of the payload. Each of its values has a rate of its own."""
    shared: Name | None = None
    """Workflows, tasks and functions that give the same name draw on one rate."""


def _limit(value: object) -> int | Limit:
    if isinstance(value, Limit):
        return value
    keys = LimitKeys.model_validate(value)
    return Limit(**dict(keys)) if keys.per or keys.shared else keys.count


def _rate(value: object) -> Rate:
    return value if isinstance(value, Rate) else Rate(**dict(RateKeys.model_validate(value)))


def _one_or_list(read: Callable[[object], object], keys: Any) -> PlainValidator:
    def validate(value: object) -> object:
        if isinstance(value, list | tuple):
            return tuple(validate_each(value, read).values())
        return read(value)

    return PlainValidator(validate, json_schema_input_type=keys | list[keys])


Limits = Annotated[int | Limit | tuple[Limit, ...], _one_or_list(_limit, LimitKeys)]
Rates = Annotated[Rate | tuple[Rate, ...], _one_or_list(_rate, RateKeys)]
