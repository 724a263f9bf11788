"""What a run waits for: a signal that fits a pattern and some values, or its children."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from datetime import datetime
from hashlib import blake2b
from typing import Any, NamedTuple

from rhythms.model.errors import InvalidInput
from rhythms.model.limits import checked_name, encode_payload
from rhythms.model.routing import matches, split_at_wildcards
from rhythms.model.signal import CALL_PREFIX, Signal
from rhythms.schedule.instants import Micros, from_micros
from rhythms.schedule.units import LAST

# When a run that waits with no timeout is due. Reports show it as no due time.
NEVER: Micros = LAST
FOREVER: datetime = from_micros(NEVER)
# A sleep or a backoff that would end past the calendar ends here, and so still has a due time.
LATEST_WAKE: Micros = NEVER - 1

_INSTANTS = ("intended_at", "actual_at", "covers_from")


class Wanted(NamedTuple):
    """The signals whose names fit `pattern`, and whose payloads have the values in `match`.

    Values compare as JSON does. So 7 differs from "7" and `True` from 1, but 7 equals 7.0. A list
    or a mapping must be equal as a whole, and `None` asks for a key that is there and null.
    """

    pattern: str
    match: dict[str, Any]

    @classmethod
    def checked(cls, pattern: str, match: Mapping[str, Any] | None = None) -> "Wanted":
        if checked_name(pattern, "pattern").startswith(CALL_PREFIX):
            raise InvalidInput(f'"{pattern}" is a call, which only its own task gets', "pattern")
        try:
            return cls(pattern, json.loads(encode_payload(match)))
        except InvalidInput as error:
            raise InvalidInput(f"match is compared with a payload, and {error}", "match") from None

    @property
    def shape(self) -> "Shape":
        head, *after_wildcards = split_at_wildcards(self.pattern)
        fields = json.dumps(sorted(self.match))
        return Shape(head, self.pattern, fields) if after_wildcards else Shape("", "", fields)

    def key(self, token: str) -> str:
        """The key under which the index of its shape, named by `token`, has these signals."""
        name = None if self.shape.pattern else split_at_wildcards(self.pattern)[0]
        return _key(token, name, self.match)


class Shape(NamedTuple):
    """What waits have in common that differ only in their values, and so share an index.

    A name with no wildcard counts as a value, and `pattern` is then empty. `head` is the text
    before the first wildcard, and `fields` is the JSON list of the keys that are matched.
    """

    head: str
    pattern: str
    fields: str

    def key_of(self, token: str, name: str, payload: Mapping[str, Any]) -> str | None:
        """The key of a signal in this shape's index, or None if no such wait could take it."""
        fields = json.loads(self.fields)
        if not all(each in payload for each in fields):
            return None
        if self.pattern and not matches(self.pattern, name):
            return None
        return _key(token, None if self.pattern else name, {each: payload[each] for each in fields})


def _key(token: str, name: str | None, values: Mapping[str, Any]) -> str:
    plain = json.loads(json.dumps(values), parse_float=_whole_if_possible)
    text = json.dumps([token, name, plain], sort_keys=True)
    return blake2b(text.encode(), digest_size=16).hexdigest()


def _whole_if_possible(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() else number


def encode_signal(signal: Signal) -> dict[str, Any]:
    """A signal as a journal keeps it."""
    fields = asdict(signal)
    return fields | {name: fields[name].isoformat() for name in _INSTANTS if fields[name]}


def decode_signal(fields: Mapping[str, Any]) -> Signal:
    """The signal that `encode_signal` was given."""
    instants = {name: datetime.fromisoformat(fields[name]) for name in _INSTANTS if fields[name]}
    return Signal(**{**fields, **instants})
