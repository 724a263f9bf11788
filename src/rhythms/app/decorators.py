"""Declaring receptors and their rhythms in Python, with or without an engine."""

import inspect
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import (
    Any,
    Literal,
    ParamSpec,
    Protocol,
    TypedDict,
    TypeVar,
    Unpack,
    cast,
    overload,
)

from rhythms.app.registry import Declared, Registry
from rhythms.app.tasks import AsyncTask, Callee, Task, task_handler
from rhythms.app.workflows import (
    AsyncFunction,
    DeclaredWorkflow,
    PlainFunction,
    SignalFunction,
    WorkflowDecorator,
    as_workflow,
    check_workflow,
)
from rhythms.model.errors import InvalidInput, did_you_mean
from rhythms.model.receptor import Receptor
from rhythms.model.rhythm import OptionKeywords, Rhythm
from rhythms.model.routing import literal
from rhythms.model.signature import Signature
from rhythms.model.throttling import Limit, Rate
from rhythms.model.versions import digest
from rhythms.schedule import Cron, Duration, Schedule
from rhythms.store.sessions import check_transactional

Handler = TypeVar("Handler", bound=Callable[..., object])
P = ParamSpec("P")
R = TypeVar("R")


class ReceptorOptions(TypedDict, total=False):
    """The options of a Python receptor."""

    retries: int
    backoff: Duration
    timeout: Duration | None
    overlap: str | None
    concurrency: int | Limit | Sequence[Limit] | None
    rate: Rate | Sequence[Rate] | None
    lock: str | None
    at_most_once: bool
    transactional: bool | Callable[[], object]
    executor: Literal["process"] | None
    queue: str
    renamed_from: str | None


class ScheduledOptions(ReceptorOptions, OptionKeywords):
    """The options of a receptor, and those of the rhythm that it is declared with."""


class TaskDecorator(Protocol):
    @overload
    def __call__(self, function: Callable[P, Coroutine[Any, Any, R]], /) -> AsyncTask[P, R]: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, function: Callable[P, R], /) -> Task[P, R]: ...


class Receptors(Registry):
    """Receptors that belong to no engine until `engine.include` takes them."""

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
        _check_options(options, ReceptorOptions)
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
        _check_options(options, ScheduledOptions)
        when = _schedule(schedule, timezone)
        given: dict[str, Any] = dict(options)
        own = {key: given.pop(key) for key in ReceptorOptions.__annotations__ if key in given}
        own["owns_rhythm"] = True

        def declare(handler: Handler) -> Handler:
            rhythm = Rhythm(name or _name_of(handler), when, payload=payload, **given)
            receptor = _receptor(rhythm.name, (literal(rhythm.name),), handler, own)
            self.declare(Declared.by(handler.__module__, receptor, rhythm))
            return handler

        return declare

    @overload
    def task(self, function: Callable[P, Coroutine[Any, Any, R]], /) -> AsyncTask[P, R]: ...  # type: ignore[overload-overlap]
    @overload
    def task(self, function: Callable[P, R], /) -> Task[P, R]: ...
    @overload
    def task(
        self, /, *, name: str | None = None, **options: Unpack[ReceptorOptions]
    ) -> TaskDecorator: ...
    def task(
        self,
        function: Callable[..., object] | None = None,
        /,
        *,
        name: str | None = None,
        **options: Unpack[ReceptorOptions],
    ) -> Any:
        """Make the function a task, whose calls can be enqueued for a worker to run."""
        _check_options(options, ReceptorOptions)

        def declare(function: Callable[..., object]) -> object:
            if not callable(function):
                raise InvalidInput('a task takes its options by name: @engine.task(name="export")')
            signature = Signature(function)
            handler = task_handler(function, signature)
            receptor, callee = self._callee(
                function, name, signature, handler, options, kind="task"
            )
            _refuse_generator(receptor.name, function)
            check_transactional(receptor, is_async=inspect.iscoroutinefunction(function))
            self.declare(Declared.by(function.__module__, receptor))
            kind = AsyncTask if inspect.iscoroutinefunction(function) else Task
            return kind(callee, function, handler)

        return declare if function is None else declare(function)

    @overload
    def workflow(self, function: AsyncFunction[P, R], /) -> DeclaredWorkflow[P, R]: ...
    @overload
    def workflow(self, function: PlainFunction[P, R], /) -> DeclaredWorkflow[P, R]: ...
    @overload
    def workflow(
        self, /, *, name: str | None = None, **options: Unpack[ReceptorOptions]
    ) -> WorkflowDecorator: ...
    @overload
    def workflow(
        self,
        /,
        *,
        on: str | Sequence[str] = (),
        schedule: Schedule | str | None = None,
        timezone: str | None = None,
        name: str | None = None,
        **options: Unpack[ScheduledOptions],
    ) -> Callable[[SignalFunction], SignalFunction]: ...
    def workflow(
        self,
        function: Callable[..., object] | None = None,
        /,
        *,
        on: str | Sequence[str] = (),
        schedule: Schedule | str | None = None,
        timezone: str | None = None,
        name: str | None = None,
        **options: Any,
    ) -> Any:
        """Make the function a workflow, which takes a `Run` first and may sleep and wait.

        It is enqueued as a task is. With `on` or `schedule`, it is called with each signal instead.
        `retries` and `backoff` are the defaults of its steps.
        """
        _check_options(options, ScheduledOptions)
        patterns = (on,) if isinstance(on, str) else tuple(on)
        own = {key: options.pop(key) for key in ReceptorOptions.__annotations__ if key in options}
        if schedule is None and (options or timezone):
            extra = min(options, default="timezone")
            raise InvalidInput(f'"{extra}" is no option of a workflow without a schedule', extra)

        def declare(function: Callable[..., object]) -> object:
            if not callable(function):
                raise InvalidInput('a workflow takes its options by name: workflow(on="a.b")')
            title, rhythm = name or _name_of(function), None
            _refuse_generator(title, function)
            by_signal = bool(patterns) or schedule is not None
            check_workflow(title, function, own, by_signal=by_signal)
            signature, declared = None if by_signal else Signature(function, skip=1), function
            if signature is not None:
                receptor, callee = self._callee(
                    function, title, signature, function, own, kind="workflow"
                )
                declared = cast(Any, DeclaredWorkflow(callee, function))
            else:
                if schedule is not None:
                    keys: dict[str, Any] = {"catchup": "skip", **options}
                    rhythm = Rhythm(title, _schedule(schedule, timezone), **keys)
                heard = (*patterns, literal(title)) if rhythm else patterns
                receptor = Receptor(title, heard, function, owns_rhythm=bool(rhythm), **own)
            receptor = as_workflow(
                receptor, signature, lambda: self._find_calls(title).context.zone
            )
            self.declare(Declared.by(function.__module__, receptor, rhythm))
            return declared

        return declare if function is None else declare(function)

    def _callee(
        self,
        function: Callable[..., object],
        name: str | None,
        signature: Signature,
        handler: Callable[..., object],
        options: Mapping[str, Any],
        *,
        kind: str,
    ) -> tuple[Receptor, Callee]:
        """A receptor that is called by name, and what enqueues its calls."""
        name = name or _name_of(function)
        try:
            schema = signature.json_schema()
            receptor = Receptor(
                name,
                (),
                handler,
                kind=kind,
                parameters=schema,
                definition=digest(schema),
                exact_result=True,
                **options,
            )
            limited_by = [each.per for each in receptor.throttles if each.per]
            signature.check_names(limited_by, "per")
        except InvalidInput as error:
            message = f"{name}: {error}"
            # Other receptors are passed their connection, so a task may be written to expect it.
            if options.get("transactional") and any(
                each.name == error.field for each in signature.parameters
            ):
                message += ". The transaction's session is current_attempt().connection"
            raise InvalidInput(message, error.field) from None
        return receptor, Callee(
            name, signature, limited_by, lambda: self._find_calls(receptor.name)
        )


def _schedule(schedule: Schedule | str, timezone: str | None) -> Schedule:
    if isinstance(schedule, str):
        return Cron(schedule, timezone)
    if not isinstance(schedule, Schedule):
        raise InvalidInput('say when it runs: @engine.scheduled("0 6 * * *")', "schedule")
    return schedule.in_zone(timezone) if timezone else schedule


def _check_options(options: Mapping[str, object], declared: type) -> None:
    known = declared.__annotations__
    if unknown := options.keys() - known:
        name = min(unknown)
        hint = did_you_mean(name, known) or f"; they are {', '.join(known)}"
        raise InvalidInput(f'"{name}" is not one of the options{hint}', name)


def _name_of(handler: Callable[..., object]) -> str:
    name: str = getattr(handler, "__name__", "<lambda>")
    if name == "<lambda>":
        raise InvalidInput(f"{handler!r} has no name of its own; give it a name=", "name")
    return name


def _refuse_generator(name: str, function: Callable[..., object]) -> None:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise InvalidInput(f'"{name}" is a generator, whose body would never run; remove its yield')


def _receptor(
    name: str, patterns: tuple[str, ...], handler: Callable[..., object], options: Mapping[str, Any]
) -> Receptor:
    receptor = Receptor(name, patterns, handler, **options)
    _refuse_generator(name, handler)
    check_transactional(receptor, is_async=inspect.iscoroutinefunction(handler))
    wanted = ("signal", "connection") if receptor.transactional else ("signal",)
    try:
        inspect.signature(handler, follow_wrapped=False).bind(*wanted)
    except TypeError:
        raise InvalidInput(f'"{name}" must take ({", ".join(wanted)})') from None
    except ValueError:
        pass  # A built-in has no signature to check.
    return receptor
