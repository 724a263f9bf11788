"""Jinja's sandbox as expressions see it: keys before methods, and a few filters for time."""

import json
from collections.abc import Mapping
from datetime import date, datetime
from typing import Any
from zoneinfo import ZoneInfo

from jinja2 import StrictUndefined, Undefined, pass_context
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from rhythms.schedule import Duration, from_micros, to_micros, zone_name
from rhythms.schedule.durations import duration_micros
from rhythms.schedule.instants import as_instant

# Names that only compiled templates use. No expression can spell them.
ZONE = "<zone>"
METHOD = "<method>"


class _Sandbox(ImmutableSandboxedEnvironment):
    """In a mapping, `payload.items` is the key "items" or nothing, never a method."""

    def getattr(self, obj: Any, attribute: str) -> Any:
        if isinstance(obj, Mapping):
            return self.getitem(obj, attribute)
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if not isinstance(obj, Mapping):
            return super().getitem(obj, argument)
        if argument in obj:
            return obj[argument]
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
    if hasattr(value, "__iter__"):
        return dict(value) if isinstance(value, Mapping) else list(value)
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")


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


# Comments are off, since "{#" is at home in shell and in chat, and YAML has its own.
SANDBOX = _Sandbox(
    undefined=StrictUndefined, keep_trailing_newline=True, comment_start_string="\0{#"
)
SANDBOX.filters.update(
    {METHOD: SANDBOX.method, "local": _local, "strftime": _strftime, "shift": _shift}
)
SANDBOX.policies["json.dumps_kwargs"] = {"default": _plain}
