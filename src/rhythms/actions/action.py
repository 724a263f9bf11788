"""What every action is given, returns and raises."""

import json
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from types import ModuleType
from typing import Any, ClassVar

from jinja2 import UndefinedError

from rhythms.actions.hiding import Hidden, hide
from rhythms.actions.keys import Keys
from rhythms.actions.sandbox import ZONE, to_json
from rhythms.actions.surroundings import Surroundings
from rhythms.actions.templates import Escape, Template
from rhythms.model.receptor import Attempt, EventKind
from rhythms.model.secrets import SHORTEST_SECRET, keep_secrets_of

# With a backoff of 5 s that doubles up to 15 minutes, these last about six hours.
NETWORK_RETRIES = 30
NETWORK_TIMEOUT = 30.0
# How long a run waits when the engine's own database fails it.
DATABASE_WAIT = "5s"

ValueOf = Callable[[str], str]


@dataclass(frozen=True, slots=True)
class Result:
    """What an action produced. Later steps see `output`; `stderr` is for whoever reads the logs."""

    output: str = ""
    stderr: str = ""


class ActionFailed(Exception):
    """An attempt at a step failed.

    A `lasting` fault is one that no retry can mend. `wait` is how many seconds the other side
    asked for before the next attempt.
    """

    def __init__(
        self,
        reason: str,
        result: Result | None = None,
        *,
        lasting: bool = False,
        wait: float | None = None,
    ) -> None:
        super().__init__(reason)
        self.result = result or Result()
        self.lasting = lasting
        self.wait = wait


@dataclass(kw_only=True)
class Context:
    """One attempt at one step."""

    attempt: Attempt
    surroundings: Surroundings
    workflow: str
    step: str
    id: str
    """The same on every attempt at this step of this run, and on no other's."""
    names: Callable[[ValueOf | None], Mapping[str, Any]]
    """What expressions see. Given the variables, earlier outputs have their values again."""
    is_private: bool
    """Whether what the action is given is neither stored nor sent to others."""
    timeout: float | None
    progress: Mapping[str, Any]
    """What an earlier attempt gave to `save`."""
    shared: dict[str, Any]
    """Memory for all runs of this workflow in this process, by step name."""
    advanced: bool = False
    _resolved: dict[str, str] = field(default_factory=dict, repr=False)

    @cached_property
    def environment(self) -> dict[str, str]:
        """The variables that `${NAME}` and commands see."""
        variables = self.surroundings.environment()
        keep_secrets_of(variables)
        return variables

    def text(self, value: str, escape: Escape = str) -> str:
        """`value`, rendered if it is a template, with `escape` applied to the data in it."""
        if not isinstance(value, Template):
            return value
        with _rendering(value):
            return value.render(self._names(reveal=self.is_private), self._resolve, escape)

    def holds(self, condition: Template) -> bool:
        """Whether an expression is true."""
        with _rendering(condition):
            return bool(condition.evaluate(self._names(reveal=True), self._resolve))

    def json(self, value: Any) -> Any:
        """`value` with its templates evaluated. A lone expression keeps its type."""
        if isinstance(value, Template):
            with _rendering(value):
                names = self._names(reveal=self.is_private)
                return json.loads(to_json(value.evaluate(names, self._resolve)))
        if isinstance(value, Mapping):
            return {key: self.json(item) for key, item in value.items()}
        return [self.json(item) for item in value] if isinstance(value, list | tuple) else value

    def save(self, progress: Mapping[str, Any]) -> None:
        """Commit how far the step has come, for a later attempt to resume from."""
        self.attempt.record(EventKind.STEP_PROGRESS, self.step, progress)
        self.advanced = True

    def hide(self, text: str, *, cut: bool = False) -> Hidden:
        """`text` fit to store: without secrets or this step's variables, and within the limit."""
        return text if isinstance(text, Hidden) else hide(text, self._resolved, cut=cut)

    def _names(self, *, reveal: bool) -> dict[str, Any]:
        return {**self.names(self._resolve if reveal else None), ZONE: self.surroundings.timezone}

    def _resolve(self, name: str, default: str | None = None) -> str:
        if value := self.environment.get(name):
            if len(value) >= SHORTEST_SECRET:
                self._resolved[value] = name
            return value
        if default is None:
            raise ActionFailed(
                f"{name} is not set; put it in the deployment's .env file or in the environment",
                lasting=True,
            )
        return default


class Action(Keys):
    """The keys of one kind of action, and what it does with them."""

    # What a step has unless it says otherwise.
    default_retries: ClassVar[int] = 0
    default_timeout: ClassVar[float | None] = None
    # See `Context.is_private`.
    is_private: ClassVar[bool] = False

    @abstractmethod
    def perform(self, context: Context) -> Result:
        """Act once. Raises `ActionFailed`, or `Interrupted` if the attempt was told to stop."""


class NetworkAction(Action):
    """An action whose passing faults are retried for hours: a laptop wakes before its network."""

    default_retries = NETWORK_RETRIES
    default_timeout = NETWORK_TIMEOUT


def import_extra(module: str, extra: str) -> ModuleType:
    """Import `module`, or fail with what to install."""
    try:
        return import_module(module)
    except ImportError:
        raise ActionFailed(
            f'{extra} needs an extra: pip install "rhythms-engine[{extra}]"', lasting=True
        ) from None


@contextmanager
def _rendering(source: str) -> Iterator[None]:
    # An expression sees only what is stored, so it would fail the same way on every attempt.
    try:
        yield
    except ActionFailed:
        raise
    except Exception as error:
        shown = source if len(source) <= 80 else f"{source[:77]}..."
        hint = '; if that may be, add "| default(...)"' if isinstance(error, UndefinedError) else ""
        raise ActionFailed(f"in {shown!r}: {error}{hint}", lasting=True) from None
