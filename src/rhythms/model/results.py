"""What a user's function returns, or exits with, and the text that is stored of it."""

import json
from collections.abc import Awaitable, Iterator, Mapping, Sequence, Set, ValuesView
from contextlib import contextmanager
from datetime import date
from types import AsyncGeneratorType, GeneratorType

from rhythms.model.receptor import GiveUp


def result_text(value: object) -> str:
    """Text as it is, nothing for None, and anything else as JSON.

    A value that JSON writes as a string, such as a UUID or a path, is that string with no quotes.
    Raises `TypeError` or `ValueError` if JSON cannot hold the value.
    """
    if value is None:
        return ""
    if type(value) is str:
        return value
    text = _encode(value)
    return str(json.loads(text)) if text.startswith('"') else text


def exited_cleanly(error: BaseException) -> bool:
    """Whether `error` is a `sys.exit` that would give a program the status 0."""
    return isinstance(error, SystemExit) and error.code in (None, 0)


@contextmanager
def clean_exit() -> Iterator[None]:
    """A script's `main` may end with `sys.exit(0)`, which is a success."""
    try:
        yield
    except SystemExit as error:
        if not exited_cleanly(error):
            raise


def refuse_generator(result: object) -> None:
    """Under a plain decorator, a generator shows itself only in what the call returns."""
    if isinstance(result, GeneratorType | AsyncGeneratorType):
        raise GiveUp("it is a generator, whose body would never run; remove its yield")


def run_on_new_loop(awaitable: Awaitable[object]) -> object:
    """The result of an `async def` in a child process, which has no loop between calls."""
    # Imported here, so that a command which only reads does not pay for it.
    import asyncio

    async def awaited() -> object:
        return await awaitable

    return asyncio.run(awaited())


def _jsonable(value: object) -> object:
    # Instants are written as in expressions, with "+00:00" where pydantic has "Z".
    if isinstance(value, date):
        return value.isoformat()
    # Imported here, so that only a function which returns such a value pays for it.
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value, fallback=plain_collection)


def plain_collection(value: object) -> object:
    """`value` as a dict or a list. Not any iterable will do: a data frame yields its headings."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence | Set | ValuesView | Iterator):
        return list(value)
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")


_encode = json.JSONEncoder(default=_jsonable, allow_nan=False, ensure_ascii=False).encode
