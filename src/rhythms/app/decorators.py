"""Declaring receptors and their rhythms in Python, with or without an engine."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypedDict, TypeVar, Unpack

from rhythms.app.modules import NO_SOURCE, ModuleSource, origin_of, source_of
from rhythms.model.attempt import Middleware
from rhythms.model.errors import Conflict, InvalidInput
from rhythms.model.importable import Importable
from rhythms.model.receptor import Receptor
from rhythms.model.rhythm import OptionKeywords, Rhythm
from rhythms.model.routing import literal
from rhythms.schedule import Cron, Duration, Schedule
from rhythms.store.sessions import check_transactional

AroundFunction = TypeVar("AroundFunction", bound=Middleware)
Handler = TypeVar("Handler", bound=Callable[..., object])


class ReceptorOptions(TypedDict, total=False):
    """The options of a Python receptor."""

    retries: int
    backoff: Duration
    timeout: Duration | None
    overlap: str | None
    concurrency: int | None
    at_most_once: bool
    transactional: bool | Callable[[], object]
    executor: Literal["process"] | None
    queue: str
    renamed_from: str | None


class ScheduledOptions(ReceptorOptions, OptionKeywords):
    """The options of a receptor, and those of the rhythm that it is declared with."""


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


class Receptors:
    """Receptors that belong to no engine until `engine.include` takes them."""

    def __init__(self) -> None:
        self.declared: dict[str, Declared] = {}
        self.middleware: list[Middleware] = []
        self._includers: list[Receptors] = []

    def on(
        self,
        pattern: str | Sequence[str],
        *,
        name: str | None = None,
        **options: Unpack[ReceptorOptions],
    ) -> Callable[[Handler], Handler]:
        """Call the function with each signal whose name matches. `*` stands for any text."""
        if callable(pattern):
            raise InvalidInput('say which signals it responds to: @engine.on("digest.*")', "on")
        patterns = (pattern,) if isinstance(pattern, str) else tuple(pattern)

        def declare(handler: Handler) -> Handler:
            receptor = _receptor(name or _name_of(handler), patterns, handler, options)
            self.declare(Declared.by(handler.__module__, receptor))
            return handler

        return declare

    def scheduled(
        self,
        schedule: Schedule | str,
        *,
        timezone: str | None = None,
        name: str | None = None,
        payload: Mapping[str, Any] | None = None,
        **options: Unpack[ScheduledOptions],
    ) -> Callable[[Handler], Handler]:
        """Call the function on each tick of a schedule or a cron expression.

        The rhythm, its signal and the receptor all take `name`, by default the function's own.
        """
        if isinstance(schedule, str):
            when: Schedule = Cron(schedule, timezone)
        elif isinstance(schedule, Schedule):
            when = schedule.in_zone(timezone) if timezone else schedule
        else:
            raise InvalidInput('say when it runs: @engine.scheduled("0 6 * * *")', "schedule")
        given: dict[str, Any] = dict(options)
        own = {key: given.pop(key) for key in ReceptorOptions.__annotations__ if key in given}
        own["owns_rhythm"] = True

        def declare(handler: Handler) -> Handler:
            rhythm = Rhythm(name or _name_of(handler), when, payload=payload, **given)
            receptor = _receptor(rhythm.name, (literal(rhythm.name),), handler, own)
            self.declare(Declared.by(handler.__module__, receptor, rhythm))
            return handler

        return declare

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

    def include(self, other: "Receptors") -> None:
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
        self.declared[name] = declared
        for includer in self._includers:
            includer.declare(declared)


def _name_of(handler: Callable[..., object]) -> str:
    name: str = getattr(handler, "__name__", "<lambda>")
    if name == "<lambda>":
        raise InvalidInput(f"{handler!r} has no name of its own; give it a name=", "name")
    return name


def _receptor(
    name: str, patterns: tuple[str, ...], handler: Callable[..., object], options: Mapping[str, Any]
) -> Receptor:
    receptor = Receptor(name, patterns, handler, **options)
    if inspect.isgeneratorfunction(handler) or inspect.isasyncgenfunction(handler):
        raise InvalidInput(f'"{name}" is a generator, whose body would never run; remove its yield')
    check_transactional(receptor, is_async=inspect.iscoroutinefunction(handler))
    wanted = ("signal", "connection") if receptor.transactional else ("signal",)
    try:
        inspect.signature(handler, follow_wrapped=False).bind(*wanted)
    except TypeError:
        raise InvalidInput(f'"{name}" must take ({", ".join(wanted)})') from None
    except ValueError:
        pass  # A built-in has no signature to check.
    return receptor
