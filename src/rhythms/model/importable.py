"""A function by its module and name, which is how a child process finds the code to run."""

import importlib
import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from typing import Any, NamedTuple

from rhythms.model.errors import InvalidInput

MAX_WRAPPERS = 32


class Importable(NamedTuple):
    """Where a function is defined, and how many decorators were put on it after ours."""

    module: str
    name: str
    wrappers: int = 0

    def __str__(self) -> str:
        return f"{self.module}.{self.name}"

    @classmethod
    def declared(cls, function: Callable[..., object]) -> "Importable":
        """The name that `function` will have. A decorator asks before the name is bound."""
        name = getattr(function, "__qualname__", None)
        if name is None or inspect.ismethod(function):
            raise _refusal(repr(function), "it is no plain function; call it from one")
        if "<" in name:
            raise _refusal(name, "it is a lambda or nested; define it at the top of a module")
        module = sys.modules.get(function.__module__)
        if not (getattr(module, "__spec__", None) or _has_file(module)):
            raise _refusal(name, "it is in no module that has a file; define it in one")
        return cls(function.__module__, name)

    @classmethod
    def of(cls, function: Callable[..., object]) -> "Importable":
        """The name under which `function` is found, now that its module has been imported."""
        place = cls.declared(function)
        # An integration may have wrapped the function since it was declared.
        inner = inspect.unwrap(function, stop=lambda each: place._find(each) is not None)
        if (found := place._find(inner)) is None:
            raise _refusal(place.name, f"{place} is something else; give each a name of its own")
        return found

    def _find(self, function: Callable[..., object]) -> "Importable | None":
        """Look for `function` under this name, beneath any decorators."""
        with suppress(AttributeError, InvalidInput):
            for wrappers in range(MAX_WRAPPERS):
                if (place := self._replace(wrappers=wrappers)).load() is function:
                    return place
        return None

    def load(self) -> Callable[..., Any]:
        """Import the function. A task stands for its `handler`."""
        module = importlib.import_module(self.module)
        try:
            found: Any = reduce(getattr, self.name.split("."), module)
        except AttributeError:
            raise _refusal(str(self), "importing its module does not define it") from None
        for _ in range(self.wrappers):
            found = found.__wrapped__
        if type(found).__module__.startswith("rhythms."):
            found = getattr(found, "handler", found)
        function: Callable[..., Any] = found
        return function


def _has_file(module: object) -> bool:
    # A script that is read from a pipe gives its file as "<stdin>".
    return not getattr(module, "__file__", "<").startswith("<")


def _refusal(name: str, reason: str) -> InvalidInput:
    return InvalidInput(f"a child process could not import {name}: {reason}", "executor")
