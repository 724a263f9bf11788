"""Jinja's sandbox as expressions see it: keys before methods, and a few filters for time."""

import json
import re
from collections.abc import Callable, Mapping
from datetime import date, datetime
from functools import partial
from types import BuiltinMethodType, MethodType
from typing import Any, NoReturn
from zoneinfo import ZoneInfo

from jinja2 import StrictUndefined, Undefined, pass_context
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment, SandboxedFormatter
from jinja2.utils import generate_lorem_ipsum

from rhythms.actions.templates import limits
from rhythms.model.results import plain_collection
from rhythms.schedule import Duration, from_micros, to_micros, zone_name
from rhythms.schedule.durations import duration_micros
from rhythms.schedule.instants import as_instant

# Names that only compiled templates use. No expression can spell them.
ZONE = "<zone>"
METHOD = "<method>"
TRUTH = "<truth>"
LOOP = "<loop>"
OUTPUT = "<output>"
RESULT = "<result>"

_FALSE = {"", "false", "null", "0", "[]", "{}"}


class _Text(str):
    """Text that is being tested for truth, where "false" must not pass for true."""

    def __bool__(self) -> bool:
        return self.strip().lower() not in _FALSE


def for_truth_test(value: object) -> object:
    """`value`, which is false if it is text that spells a false value."""
    return _Text(value) if isinstance(value, str) else value


class Unavailable:
    """Stands for a value that cannot be had. Any use of it raises `error`, whatever the default."""

    __slots__ = ("_error",)

    def __init__(self, error: Exception) -> None:
        self._error = error

    def fail(self, *_: object) -> NoReturn:
        """Raise the error."""
        raise self._error

    __str__ = __repr__ = __bool__ = __int__ = __float__ = __hash__ = fail
    __len__ = __iter__ = __contains__ = __getitem__ = __getattr__ = fail
    __eq__ = __lt__ = __le__ = __gt__ = __ge__ = __add__ = __radd__ = fail


class _MeasuringFormatter(SandboxedFormatter):
    """Counts each field of `str.format` against the limits before it is formatted."""

    def format_field(self, value: Any, format_spec: str) -> Any:
        widths = sum(map(int, re.findall(r"\d+", format_spec)))
        limits.count_growth(widths + limits.deep_size(value))
        return super().format_field(value, format_spec)


class _Sandbox(ImmutableSandboxedEnvironment):
    """In a mapping, `payload.items` is the key "items" or nothing, never a method.

    Operators and calls count against the limits.
    """

    intercepted_binops = frozenset(limits.OPERATORS)

    def call(self, context: Context, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        call = partial(super().call, context, function)
        is_method = isinstance(function, BuiltinMethodType | MethodType)
        if is_method and function.__name__ in limits.METHODS:
            growth = partial(limits.METHODS[function.__name__], function.__self__)
            return limits.bounded(call, growth)(*arguments, **keywords)
        return limits.count_result(call(*arguments, **keywords))

    def wrap_str_format(self, value: Any) -> Callable[..., str] | None:
        if (safe_format := super().wrap_str_format(value)) is None:
            return None

        def measured(*arguments: Any, **keywords: Any) -> str:
            named = arguments[0] if arguments and value.__name__ == "format_map" else keywords
            _MeasuringFormatter(self).vformat(value.__self__, arguments, named)
            return safe_format(*arguments, **keywords)

        return measured

    def getattr(self, obj: Any, attribute: str) -> Any:
        if isinstance(obj, Mapping):
            return self.getitem(obj, attribute)
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if not isinstance(obj, Mapping):
            return super().getitem(obj, argument)
        if argument in obj:
            # Filters such as `selectattr` and `default` test a value by themselves.
            return for_truth_test(obj[argument])
        return self.undefined(f'"{argument}" is not there', name=argument)

    def method(self, obj: Any, name: str) -> Any:
        """What `obj.name(...)` calls."""
        return super().getattr(obj, name)


def to_json(value: object) -> str:
    """`value` as JSON, with instants in ISO 8601."""
    return json.dumps(value, default=_plain, allow_nan=False, ensure_ascii=False)


def to_text(value: object) -> str:
    """`value` as a template writes it: nothing for null, and JSON for all but text and instants."""
    if value is None:
        return ""
    if isinstance(value, date):
        return value.isoformat()
    return str(value) if isinstance(value, str | Undefined) else to_json(value)


def _plain(value: Any) -> object:
    if isinstance(value, date | Undefined):
        return to_text(value)
    if isinstance(value, Unavailable):
        value.fail()
    return plain_collection(value)


@pass_context
def _local(context: Context, instant: datetime | str, zone: str | None = None) -> datetime:
    return _instant(context, instant).astimezone(ZoneInfo(zone_name(zone or context[ZONE])))


@pass_context
def _strftime(
    context: Context, instant: datetime | str, pattern: str, zone: str | None = None
) -> str:
    return _local(context, instant, zone).strftime(pattern)


@pass_context
def _shift(context: Context, instant: datetime | str, by: Duration) -> datetime:
    return from_micros(to_micros(_instant(context, instant)) + duration_micros(by, signed=True))


def _instant(context: Context, value: object) -> datetime:
    return as_instant(to_text(value), context[ZONE])


# Comments are off, since "{#" is common in shell and in chat, and YAML has its own.
SANDBOX = _Sandbox(
    undefined=StrictUndefined,
    keep_trailing_newline=True,
    comment_start_string="\0{#",
    optimized=False,
)
_table: Any
for _table, _growths in (
    (SANDBOX.binop_table, limits.OPERATORS),
    (SANDBOX.filters, dict.fromkeys(SANDBOX.filters) | limits.FILTERS),
    (SANDBOX.tests, limits.TESTS),
):
    _table.update({name: limits.bounded(_table[name], growth) for name, growth in _growths.items()})
SANDBOX.globals.update(
    range=limits.bounded_range,
    lipsum=limits.bounded(
        generate_lorem_ipsum, lambda n=5, html=True, min=20, max=100: 100 * n * (abs(max) + 1)
    ),
)
SANDBOX.filters.update(
    {
        METHOD: SANDBOX.method,
        TRUTH: for_truth_test,
        LOOP: limits.count_loop,
        # Jinja would call a filter that takes no context only once on constant text.
        OUTPUT: pass_context(lambda _, text: limits.count_output(text)),
        RESULT: limits.count_result,
        "local": _local,
        "strftime": _strftime,
        "shift": _shift,
    }
)
SANDBOX.policies["json.dumps_kwargs"] = {"default": _plain}
