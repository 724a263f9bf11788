"""A workflow as it is declared, and the rhythm and receptor that it stands for."""

import json
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, PlainValidator

from rhythms.actions.fields import (
    Name,
    one_or_more,
    stored_name,
    stored_text,
    templates_in,
)
from rhythms.actions.keys import Fault, Keys
from rhythms.actions.templates.template import Template
from rhythms.actions.workspace import Workspace
from rhythms.model.limits import checked_choice
from rhythms.model.receptor import DEFAULT_QUEUE, Receptor, checked_queue
from rhythms.model.rhythm import Catchup, Rhythm
from rhythms.model.routing import literal
from rhythms.model.secrets import keep_secrets_of
from rhythms.model.signal import Overlap
from rhythms.model.template import TemplateError, rhythm_from_keys
from rhythms.model.versions import digest
from rhythms.pipelines.interpreter import Interpreter
from rhythms.pipelines.limits import Limits, Rates
from rhythms.pipelines.references import faults_between_steps
from rhythms.pipelines.step import Step
from rhythms.schedule import Schedule


def _schedule(value: object) -> object:
    if not isinstance(value, str | Mapping | Schedule):
        raise ValueError('must be a cron expression in quotes, or keys such as "every: 90s"')
    return value


def _overlap(value: str) -> Overlap:
    return checked_choice(Overlap, value, "overlap")


class Workflow(Keys):
    """A receptor made of named steps. It runs `on` signals, on its own `schedule`, or on both."""

    name: Name
    """Unique in the deployment."""
    description: Annotated[str, BeforeValidator(stored_text)] | None = None
    """What it is for, for whoever reads the file."""
    on: Annotated[str | tuple[str, ...], one_or_more(stored_name)] = ()
    """The signals that start a run: a name, a pattern with *, or a list of them."""
    schedule: (
        Annotated[
            str | Mapping[str, Any] | Schedule,
            PlainValidator(_schedule, json_schema_input_type=str | dict[str, Any]),
        ]
        | None
    ) = None
    """A cron expression, or the keys of a template. Missed ticks are skipped by default."""
    overlap: Annotated[Overlap, BeforeValidator(_overlap)] | None = None
    """What a run does while an earlier one of its rhythm or deadline is open."""
    concurrency: Limits | None = None
    """How many runs may work at once, across replicas. Sleeping runs do not count."""
    rate: Rates | None = None
    """How many attempts may start in any span of a period, across replicas."""
    lock: Name | None = None
    """Of all the workflows, tasks and functions that give this name, one works at a time."""
    at_most_once: bool = False
    """Fail a run that a crash cuts off, instead of repeating its unfinished step."""
    queue: Annotated[Name, AfterValidator(checked_queue)] = DEFAULT_QUEUE
    """Only a process that hosts this queue takes its runs. By default each hosts every queue."""
    renamed_from: Name | None = None
    """Its former name, whose open runs, history, pause and rhythm it takes over."""
    steps: tuple[Step, ...]
    """Taken in order. The run fails at the first that fails."""
    on_failure: tuple[Step, ...] = ()
    """Taken once a step has failed and has no retries left."""

    @classmethod
    def faults_among(cls, keys: Mapping[str, Any]) -> Iterator[Fault]:
        schedule = keys.get("schedule")
        if keys.keys() <= cls.model_fields.keys() and schedule is None and not keys.get("on"):
            yield Fault((), 'nothing starts the workflow; add "on: SIGNAL" or "schedule: CRON"')
        if keys.get("steps") in ([], ()):
            yield Fault(("steps",), "is empty; add a step")
        if isinstance(schedule, str | Mapping):
            yield from _schedule_faults(schedule)
        yield from faults_between_steps(keys)

    def rhythm(self, timezone: str | None = None) -> Rhythm | None:
        """The rhythm that the workflow owns, if it has a schedule.

        `timezone` is the deployment's, for an instant that has no offset or zone of its own.
        """
        return None if self.schedule is None else _owned_rhythm(self.name, self.schedule, timezone)

    def receptor(self, workspace: Workspace | None = None) -> Receptor:
        """The receptor that runs the workflow in `workspace`."""
        workspace = workspace or Workspace()
        keep_secrets_of(workspace.variables)
        rhythm = self.rhythm(workspace.timezone)
        own = [literal(rhythm.signal or rhythm.name)] if rhythm else []
        return Receptor(
            self.name,
            tuple(dict.fromkeys([*self.on, *own])),
            Interpreter(self.name, self.steps, self.on_failure, workspace, self.at_most_once),
            kind="workflow",
            overlap=self.overlap,
            concurrency=self.concurrency,
            rate=self.rate,
            lock=self.lock,
            at_most_once=self.at_most_once,
            queue=self.queue,
            renamed_from=self.renamed_from,
            owns_rhythm=rhythm is not None,
            definition=self._definition(),
        )

    def _definition(self) -> str:
        steps = self.model_dump(include={"steps", "on_failure"}, exclude_unset=True, warnings=False)
        return digest(json.dumps(steps, default=_stable_text))

    def variables(self) -> set[str]:
        """The names of the `${NAME}`s that must be set."""
        return {name for _, text in templates_in(self) for name in text.variables}

    def emits(self) -> set[str]:
        """The names of the signals that its steps emit, except those that data decides."""
        names = [step.emit.signal for step in (*self.steps, *self.on_failure) if step.emit]
        return {
            str(name) for name in names if isinstance(name, Template) and not name.has_expressions
        }


def _stable_text(value: object) -> str:
    # The text of a function holds its address, which differs from process to process.
    return getattr(value, "__qualname__", type(value).__name__) if callable(value) else str(value)


def _owned_rhythm(
    name: str, schedule: str | Mapping[str, Any] | Schedule, timezone: str | None
) -> Rhythm:
    if isinstance(schedule, Schedule):
        return Rhythm(name, schedule, catchup=Catchup.SKIP)
    keys = {"cron": schedule} if isinstance(schedule, str) else schedule
    return rhythm_from_keys(
        {**keys, "name": name, "catchup": keys.get("catchup") or "skip"}, timezone
    )


def _schedule_faults(schedule: str | Mapping[str, Any]) -> Iterator[Fault]:
    if isinstance(schedule, Mapping) and "name" in schedule:
        yield Fault(("schedule", "name"), "the rhythm takes the workflow's name; remove this one")
    try:
        _owned_rhythm("workflow", schedule, "UTC")
    except TemplateError as error:
        for fault in error.faults:
            keys = fault.field.split(".") if fault.field and not isinstance(schedule, str) else []
            yield Fault(("schedule", *keys), str(fault).removeprefix(f"{fault.field}: "))
