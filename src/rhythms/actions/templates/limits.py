"""Bounds the time and memory of a template, whose numbers and text may come from a payload.

One operation can ask for gigabytes and cannot be interrupted. So for each that can give far more
than it takes, the size of the result is estimated before it runs.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import wraps
from typing import Any, TypeVar

from rhythms.model.limits import MEBIBYTE

T = TypeVar("T")

MAX_SIZE = 10 * MEBIBYTE
MAX_OPERATIONS = 1_000_000
MAX_RANGE = 100_000
# Python refuses to write a longer integer as text.
MAX_DIGITS = 4_300
# Copying this many characters or items takes about as long as one operation.
_SIZE_PER_OPERATION = 10_000

_SIZED = (str, bytes, list, tuple, dict)
_PERCENT_FIELD = re.compile(r"%(?:\(([^()]*)\))?[-#0 +]*(\*|[0-9]*)(?:\.(\*|[0-9]*))?.?")


class TooLarge(ValueError):
    """A template passed one of its limits."""


@dataclass(slots=True)
class _Usage:
    operations: float = 0
    grown: float = 0
    written: int = 0


_usage: ContextVar[_Usage] = ContextVar("rhythms_template_usage")


@contextmanager
def limited() -> Iterator[None]:
    """Count what the block uses as one rendering."""
    token = _usage.set(_Usage())
    try:
        yield
    finally:
        _usage.reset(token)


def count_operations(count: float) -> None:
    usage = _usage.get()
    usage.operations += count
    if usage.operations > MAX_OPERATIONS:
        raise TooLarge(f"it takes more than the limit of {MAX_OPERATIONS:,} operations")


def count_growth(size: float) -> None:
    """Count the characters or items that an operation is about to add."""
    usage = _usage.get()
    _check_size(max(size, 0))
    usage.grown += max(size, 0)
    _check_size(usage.grown)


def count_output(text: T) -> T:
    usage = _usage.get()
    usage.written += len(text) if isinstance(text, str) else 0
    _check_size(usage.written)
    return text


def count_result(value: T) -> T:
    """Count one operation, which has given `value`."""
    size = len(value) if isinstance(value, _SIZED) else 0
    _check_size(size)
    count_operations(1 + size / _SIZE_PER_OPERATION)
    return value


def count_loop(items: Iterable[T]) -> list[T]:
    """The items of a loop, counted before it begins."""
    listed = list(items)
    count_operations(len(listed))
    return listed


def bounded_range(*arguments: int) -> range:
    numbers = range(*arguments)
    if numbers[MAX_RANGE:]:
        raise TooLarge(f"a range is longer than the limit of {MAX_RANGE:,}")
    count_operations(len(numbers))
    return numbers


def bounded(function: Callable[..., T], growth: Callable[..., float] | None) -> Callable[..., T]:
    """`function` within the limits. `growth` estimates what it adds, from the same arguments."""
    # Jinja passes some filters its environment or context first.
    skipped = int(hasattr(function, "jinja_pass_arg"))

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> T:
        if growth is not None:
            # The estimate would use an iterator up.
            arguments = tuple(list(a) if isinstance(a, Iterator) else a for a in arguments)
            # Wrong arguments are left to the function, whose error is clearer.
            with suppress(TypeError, AttributeError, ZeroDivisionError):
                count_growth(growth(*arguments[skipped:], **keywords))
        return count_result(function(*arguments, **keywords))

    return call


def deep_size(value: object) -> int:
    """About how many characters `value` has as text. It stops counting past the limit."""
    size, visited, pending = 0, 0, [value]
    while pending and size <= MAX_SIZE:
        item, visited = pending.pop(), visited + 1
        size += len(item) if isinstance(item, _SIZED) else 1
        if isinstance(item, dict):
            pending += [*item, *item.values()]
        elif isinstance(item, list | tuple):
            pending += item
    count_operations(visited / 10)
    return size


def _check_size(size: float) -> None:
    if size > MAX_SIZE:
        raise TooLarge("it makes more than the limit of 10 MiB")


def _check_digits(digits: float) -> int:
    if digits > MAX_DIGITS:
        raise TooLarge(f"a number would have more than the limit of {MAX_DIGITS:,} digits")
    return 0


def _power(base: Any, exponent: Any) -> int:
    if isinstance(base, int) and isinstance(exponent, int) and abs(base) > 1 and exponent > 0:
        _check_digits(min(exponent, MAX_SIZE) * math.log10(abs(base)))
    return 0


def _product(left: Any, right: Any) -> int:
    if isinstance(left, int) and isinstance(right, int):
        return _check_digits((left.bit_length() + right.bit_length()) * math.log10(2))
    times, repeated = (left, right) if isinstance(left, int) else (right, left)
    return times * deep_size(repeated) if isinstance(repeated, _SIZED) and times > 1 else 0


def _percent(pattern: Any, values: Any = ()) -> int:
    if not isinstance(pattern, str):
        return 0
    given = values if isinstance(values, tuple) else ()
    starred = max((abs(each) for each in given if isinstance(each, int)), default=0)
    size = 0
    for key, *widths in _PERCENT_FIELD.findall(pattern):
        size += sum(starred if width == "*" else int(width or 0) for width in widths)
        if key and isinstance(values, Mapping):
            size += deep_size(values.get(key))
        _check_size(size)
    return size


def _padding(text: str, width: int = 80, *_: object) -> int:
    return width - len(str(text))


def _replacement(text: Any, old: Any, new: Any, count: int | None = None) -> int:
    found = text.count(old) if count is None or count < 0 else min(text.count(old), count)
    return int(found) * (len(new) - len(old))


def _indentation(text: str, width: int | str = 4, *_: object, **__: object) -> int:
    return (len(text.splitlines()) + 1) * (len(width) if isinstance(width, str) else width)


def _wrapping(
    text: str,
    width: int = 79,
    break_long_words: bool = True,
    wrapstring: str | None = None,
    break_on_hyphens: bool = True,
) -> int:
    if break_long_words:
        # The rest of a long word is copied for each line that it fills.
        copied = sum(len(word) ** 2 // width for word in text.split())
        count_operations(max(copied, 0) / _SIZE_PER_OPERATION)
    return len(text) // width * len(wrapstring or "\n")


def _json_indentation(value: object, indent: int | str | None = None) -> int:
    width = len(indent) if isinstance(indent, str) else indent or 0
    # At least, the indentation is made once. The usual few spaces are not worth a count.
    return width * max(deep_size(value), 1) if width > 8 else 0


# By name, how much each operation adds to what it is given.
OPERATORS: dict[str, Callable[..., float] | None] = {
    "+": None,
    "*": _product,
    "**": _power,
    "%": _percent,
}
FILTERS: dict[str, Callable[..., float]] = {
    "batch": lambda _, linecount, fill_with=None: (
        0 if fill_with is None else linecount * deep_size(fill_with)
    ),
    "center": _padding,
    "format": lambda pattern, *values, **named: _percent(str(pattern), named or values),
    "indent": _indentation,
    "join": lambda items, d="", attribute=None: len(items) * len(str(d)),
    "replace": lambda text, old, new, count=None: _replacement(
        str(text), str(old), str(new), count
    ),
    "round": lambda _, precision=0, method="": _check_digits(abs(precision)),
    # Each slice is a list, which takes as much memory as a hundred characters.
    "slice": lambda _, slices, fill_with=None: slices * (100 + deep_size(fill_with)),
    "tojson": _json_indentation,
    "wordwrap": _wrapping,
}
# These apply `%`, which formats if the value is text.
TESTS = dict.fromkeys(("odd", "even", "divisibleby"), lambda value, *_, **__: _percent(value))
METHODS: dict[str, Callable[..., float]] = {
    **dict.fromkeys(("center", "ljust", "rjust", "zfill"), _padding),
    "expandtabs": lambda text, tabsize=8: text.count("\t") * tabsize,
    "join": lambda separator, items: len(separator) * len(items),
    "replace": _replacement,
    "to_bytes": lambda _, length=1, *__, **___: length,
    "translate": lambda text, table: len(text) * (max(map(deep_size, [0, *table.values()])) - 1),
}
