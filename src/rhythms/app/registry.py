"""The receptors and the middleware that have been declared, and who includes them."""

import inspect
from collections.abc import Iterator
from typing import (
    NamedTuple,
    TypeVar,
)

from rhythms.app.call_client import CallClient
from rhythms.app.modules import NO_SOURCE, ModuleSource, origin_of, source_of
from rhythms.model.attempt import Middleware, active_attempt
from rhythms.model.errors import Conflict, InvalidInput
from rhythms.model.importable import Importable
from rhythms.model.receptor import Receptor
from rhythms.model.rhythm import Rhythm
from rhythms.model.throttling import contradiction, shared_names

AroundFunction = TypeVar("AroundFunction", bound=Middleware)


class Declared(NamedTuple):
    """A receptor, the rhythm that it owns if there is one, and the origin of both."""

    origin: str
    receptor: Receptor
    rhythm: Rhythm | None = None
    source: ModuleSource = NO_SOURCE

    @classmethod
    def by(cls, module: str, receptor: Receptor, rhythm: Rhythm | None = None) -> "Declared":
        """What the module of that name declares."""
        return cls(origin_of(module), receptor, rhythm, source_of(module))


class Registry:
    """What the decorators of `Receptors` and of `Engine` declare into."""

    def __init__(self) -> None:
        self.declared: dict[str, Declared] = {}
        self.middleware: list[Middleware] = []
        self._includers: list[Registry] = []

    def around(self, function: AroundFunction) -> AroundFunction:
        """Run a generator around every attempt. The receptor runs, or raises, at its one `yield`.

        The first that is declared is the outermost.
        """
        is_generator: bool = inspect.isgeneratorfunction(function)
        if not is_generator:
            raise InvalidInput("middleware must be a plain def that yields once", "around")
        if function not in self.middleware:
            if any(each.receptor.executor == "process" for each in self.declared.values()):
                Importable.declared(function)
            self.middleware.append(function)
            for includer in self._includers:
                includer.around(function)
        return function

    def include(self, other: "Registry") -> None:
        """Take on what `other` has declared, and whatever it declares later."""
        if self not in other._includers:
            for each in other.declared.values():
                self.declare(each)
            for function in other.middleware:
                self.around(function)
            other._includers.append(self)

    def declare(self, declared: Declared) -> None:
        """Add a receptor. Its name must be free."""
        name = declared.receptor.name
        known = self.declared.get(name)
        if known is declared:
            return
        if known is not None:
            module = known.origin.removeprefix("module:")
            raise Conflict(
                f'{module} already declares a receptor called "{name}"; give one a name='
            )
        if declared.receptor.executor == "process":
            # A child process runs the middleware too.
            for function in self.middleware:
                Importable.declared(function)
        if shared_names(throttles := declared.receptor.throttles):
            others = {other: each.receptor.throttles for other, each in self.declared.items()}
            if problem := contradiction(name, throttles, others):
                raise InvalidInput(problem, "shared")
        self.declared[name] = declared
        for includer in self._includers:
            includer.declare(declared)

    def _engines(self) -> Iterator[CallClient]:
        """The calls of each engine that has these receptors, the latest to include them first."""
        for includer in reversed(self._includers):
            yield from includer._engines()

    def _find_calls(self, name: str) -> CallClient:
        """Where a call goes: to the engine that is running the caller, if that has the task."""
        engines = list(self._engines())
        if not engines:
            raise Conflict(
                f'"{name}" belongs to no engine yet; pass its Receptors to engine.include'
            )
        services = getattr(active_attempt.get(), "services", None) if len(engines) > 1 else None
        running = (each for each in engines if services and each.context.store is services.store)
        return next(running, engines[0])
