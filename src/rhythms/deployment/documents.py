"""YAML files as plain values that remember their lines."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError

from rhythms.deployment.files import read_text
from rhythms.deployment.syntax import BAD_ESCAPE, NO_BREAK_SPACE, QUOTE_IT, explain
from rhythms.model.errors import ConfigurationError, InvalidInput, Problem
from rhythms.model.limits import FILE_BYTES, NESTING
from rhythms.schedule.errors import quoted

_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
# JSON's numbers alone. Dates, times and digits with a leading zero stay as they were typed.
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(?P<fraction>(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?)")
_TEXT_TAG = "tag:yaml.org,2002:str"
_MERGE = "<<"

# For each list and mapping, by its identity: the line of each of its items or keys.
_Lines = dict[int, dict[str | int, int]]


@dataclass(frozen=True, slots=True)
class Document:
    """One declaration: a YAML document, or an item of one that is a list."""

    keys: dict[str, Any]
    file: str
    line: int
    _lines: _Lines
    # The keys as the file has them, where `keys` are no longer those. `_lines` refers to these.
    _written: dict[str, Any] | None = None

    def with_keys(self, keys: dict[str, Any]) -> "Document":
        """The same declaration and lines, with other values."""
        return replace(self, keys=keys, _written=self._written or self.keys)

    def problem(self, message: str, path: Iterable[str | int] = ()) -> Problem:
        """A problem on the line of the key at `path`, or of the nearest one above it."""
        return Problem(message, self.file, self.line_of(path))

    def problems_of(self, faults: Iterable[InvalidInput]) -> list[Problem]:
        """Each fault as a problem on the line of its dotted key, in the order of the file."""
        problems = [self.problem(str(fault), self._path(fault.field or "")) for fault in faults]
        return sorted(problems, key=lambda problem: problem.line or 0)

    def _path(self, dotted: str) -> list[str]:
        return [dotted] if dotted in self.keys else dotted.split(".")

    def line_of(self, path: Iterable[str | int]) -> int:
        """The line of the key at `path`. Parts that the document lacks are skipped."""
        value: Any = self._written or self.keys
        line = self.line
        for part in path:
            key = int(part) if isinstance(value, list) and str(part).isdecimal() else part
            if key in (lines := self._lines.get(id(value), {})):
                line, value = lines[key], value[key]
        return line


def read_documents(folder: Path, file: str) -> tuple[list[Document], list[Problem]]:
    """The declarations in the file at `file` within `folder`, and its problems."""
    try:
        return parse(read_text(folder / file, file), file)
    except ConfigurationError as error:
        return [], list(error.problems)


def parse(text: str, file: str) -> tuple[list[Document], list[Problem]]:
    """The declarations in `text`, and its problems. A fault of syntax ends the reading."""
    builder = _Builder(file)
    documents = []
    try:
        for value, line in builder.documents(text):
            items = (
                zip(value, builder.lines[id(value)].values(), strict=True)
                if isinstance(value, list)
                else [(value, line)]
            )
            for item, item_line in items:
                if isinstance(item, dict):
                    documents.append(Document(item, file, item_line, builder.lines))
                elif item is not None:
                    builder.add_problem(
                        'expected lines of "key: value", with a space after ":"', item_line
                    )
    except YAMLError as error:
        builder.problems.append(explain(error, text, file))
    except ConfigurationError as error:
        builder.problems.extend(error.problems)
    return documents, builder.problems


class _Builder:
    """Builds values from the parser's events, checking the limits of size and depth as it goes."""

    def __init__(self, file: str) -> None:
        self.file = file
        self.lines: _Lines = {}
        self.problems: list[Problem] = []
        self._events: Iterator[Any] = iter(())
        # An anchor's value, its size with aliases expanded, and its levels of nesting.
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        # `lines` is keyed by id(), which Python reuses once an object is freed, so keep them alive.
        self._held: list[Any] = []
        self._size = 0
        self._deepest = 0

    def documents(self, text: str) -> Iterator[tuple[Any, int]]:
        self._events = self._read(text)
        for event in self._events:
            if isinstance(event, events.DocumentStartEvent):
                first = next(self._events)
                value = self._value(first, 0)
                # Read its end before yielding, so that a syntax error cannot cut it short unseen.
                next(self._events)
                yield value, _line(first)

    def _read(self, text: str) -> Iterator[Any]:
        line = 1
        try:
            for event in YAML(typ="safe", pure=True).parse(text):
                line = _line(event)
                if isinstance(event, events.ScalarEvent) and event.style == '"':
                    # JSON, which is YAML too, escapes an emoji as two halves.
                    event.value = event.value.encode("utf-16", "surrogatepass").decode("utf-16")
                yield event
        # The parser lets these through for an escape that is no character, and an unknown version.
        except (ValueError, OverflowError):
            raise ConfigurationError([Problem(BAD_ESCAPE, self.file, line)]) from None
        except AssertionError:
            message = "asks for an unknown version of YAML; remove the %YAML line"
            raise ConfigurationError([Problem(message, self.file, line)]) from None

    def add_problem(self, message: str, line: int) -> None:
        self.problems.append(Problem(message, self.file, line))

    def _error(self, message: str, event: Any) -> ConfigurationError:
        return ConfigurationError([Problem(message, self.file, _line(event))])

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, events.AliasEvent):
            return self._alias(event, depth)
        if event.ctag is not None and event.tag != _TEXT_TAG:
            raise self._error(f'YAML reads "!" as the start of a tag; {QUOTE_IT}', event)
        size, deepest = self._size, self._deepest
        self._deepest = depth
        value: Any
        if isinstance(event, events.ScalarEvent):
            self._size += len(event.value) + 1
            value = event.value if event.style or event.ctag else _typed(event.value)
        else:
            self._grow(1, depth + 1, event)
            is_list = isinstance(event, events.SequenceStartEvent)
            value = self._list(depth + 1) if is_list else self._mapping(event, depth + 1)
            self._held.append(value)
        if event.anchor is not None:
            self._anchors[event.anchor] = (value, self._size - size, self._deepest - depth)
        self._deepest = max(deepest, self._deepest)
        return value

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            message = f'YAML reads "*{event.anchor}" as an alias, and it has no anchor; {QUOTE_IT}'
            raise self._error(message, event)
        value, size, levels = self._anchors[event.anchor]
        self._grow(size, depth + levels, event)
        return value

    def _grow(self, size: int, depth: int, event: Any) -> None:
        self._size += size
        self._deepest = max(self._deepest, depth)
        if depth > NESTING:
            raise self._error(f"is nested too deeply; the limit is {NESTING} levels", event)
        if self._size > FILE_BYTES:
            message = "with its aliases expanded the file passes the limit of 10 MiB; use fewer"
            raise self._error(message, event)

    def _list(self, depth: int) -> list[Any]:
        items: list[Any] = []
        lines = self.lines[id(items)] = {}
        while not isinstance(event := next(self._events), events.SequenceEndEvent):
            lines[len(items)] = _line(event)
            items.append(self._value(event, depth))
        return items

    def _mapping(self, start: Any, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        lines = self.lines[id(mapping)] = {}
        while not isinstance(event := next(self._events), events.MappingEndEvent):
            if not isinstance(event, events.ScalarEvent):
                raise self._error(f'YAML reads "{{" as the start of a mapping; {QUOTE_IT}', event)
            key, line = event.value, _line(event)
            self._size += len(key) + 1
            value = self._value(next(self._events), depth)
            if key in mapping:
                self.add_problem(
                    f"{quoted(key)} is already set on line {lines[key]}; remove one, "
                    'or put a line of "---" between two declarations',
                    line,
                )
            elif key.startswith("\xa0") and not event.style:
                self.add_problem(NO_BREAK_SPACE, line)
            elif value is None and start.flow_style and not event.style and ":" in key:
                self.add_problem(
                    f'{quoted(key)} is a key with no value; put a space after ":"', line
                )
            else:
                mapping[key], lines[key] = value, line
        if _MERGE in mapping:
            self._merge(mapping)
        return mapping

    def _merge(self, mapping: dict[str, Any]) -> None:
        lines = self.lines[id(mapping)]
        merged, line = mapping.pop(_MERGE), lines.pop(_MERGE)
        for other in merged if isinstance(merged, list) else [merged]:
            if not isinstance(other, dict):
                self.add_problem('"<<" takes the alias of a mapping, as in "<<: *defaults"', line)
                continue
            for key, value in other.items():
                if key not in mapping:
                    mapping[key], lines[key] = value, self.lines[id(other)][key]


class _Float(float):
    """A number that keeps its spelling, so that 3.10 is not 3.1 where text is wanted."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __str__(self) -> str:
        return self._text


def _typed(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if not (number := _NUMBER.fullmatch(text)):
        return text
    if not number["fraction"]:
        return int(text)
    return _Float(text) if math.isfinite(float(text)) else text


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
