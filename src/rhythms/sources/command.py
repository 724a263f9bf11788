"""`run`: a source that runs a command, which prints deadlines as JSON Lines."""

import json
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from threading import Event
from typing import Any

from rhythms.actions.process import Ending, Process, Stopped, run_process, with_last_lines
from rhythms.actions.workspace import Workspace
from rhythms.model.clock import SECOND
from rhythms.model.errors import InvalidInput
from rhythms.model.formats import timed_out
from rhythms.model.limits import SOURCE_FILE_BYTES, checked_duration, encode_payload
from rhythms.model.secrets import keep_secrets_of, redact
from rhythms.model.template import unknown_keys
from rhythms.schedule import Duration, Every, Schedule
from rhythms.sources.deadline_options import DeadlineOptions
from rhythms.sources.keys import source_key
from rhythms.sources.source import Reading
from rhythms.sources.validity import first_instant
from rhythms.workflows.redaction import redact_output

DEFAULT_SCHEDULE = Every("5m")
DEFAULT_TIMEOUT = "1m"

_PLACE = "output"
_INSTANT_FIELDS = ("at", "instant")
_FIELDS = ("key", *_INSTANT_FIELDS, "payload")
_EXAMPLE = '{"key": "a", "at": "2027-03-01T09:00Z"}'
# `splitlines` would also split at characters that JSON allows within a string.
_LINE_END = re.compile(r"\r\n?|\n")


@dataclass(eq=False)
class Command(DeadlineOptions):
    """The deadlines that `run` prints: a string for the shell, or a program and its arguments.

    `signal` defaults to the source's name.
    """

    run: str | Sequence[str] = field(repr=False)
    _: KW_ONLY
    signal: str = ""
    schedule: Schedule = DEFAULT_SCHEDULE
    timeout: Duration = DEFAULT_TIMEOUT
    workspace: Workspace = field(default_factory=Workspace)

    def __post_init__(self) -> None:
        self.signal = self.signal or self.name
        super().__post_init__()
        if not (self.run.strip() if isinstance(self.run, str) else self.run):
            raise InvalidInput("run is empty; write a command", "run")
        self._seconds = checked_duration(self.timeout, "timeout") / SECOND
        keep_secrets_of(self.workspace.variables)

    def scan(self, stopping: Event) -> list[Reading]:
        ending = self._execute(stopping)
        fault = ending.fault
        # A pipeline exits 0 even if its first command fails, and that must not cancel everything.
        if fault is None and ending.stderr.strip() and not ending.stdout.strip():
            fault = "printed only to standard error, so its deadlines are kept"
        if fault is not None:
            stderr, _ = redact_output(ending.stderr, cut=ending.stderr_cut)
            return [Reading.failed(_PLACE, with_last_lines(f"the command {fault}", stderr))]
        if ending.cut:
            return [Reading.failed(_PLACE, "the command printed more than the limit of 50 MiB")]
        return [self._read(ending.stdout)]

    def _execute(self, stopping: Event) -> Ending:
        # Imported here because it loads pydantic, which the other sources do not need.
        from rhythms.actions.environment import inherited_environment

        # A scan is no attempt, so the engine's watchdog does not time it.
        deadline = time.monotonic() + self._seconds
        process = Process(
            ["/bin/sh", "-c", self.run] if isinstance(self.run, str) else self.run,
            self.workspace.folder,
            inherited_environment(self.workspace.environment()),
            should_stop=lambda: stopping.is_set() or time.monotonic() > deadline,
            stdout_limit=SOURCE_FILE_BYTES,
        )
        try:
            return run_process(process)
        except Stopped as stopped:
            if stopping.is_set():
                raise
            return replace(stopped.ending, fault=timed_out(self._seconds))

    def _read(self, output: str) -> Reading:
        has_secrets = redact(output) != output
        deadlines, keep, problems, complete = [], [], [], True
        for number, line in enumerate(_LINE_END.split(output), start=1):
            if not (text := line.lstrip("\ufeff").strip()):
                continue
            key = None
            try:
                fields = _fields(text)
                name = str(fields["key"])
                key = source_key(self.name, redact(name) if has_secrets else name)
                faults = unknown_keys(fields, _FIELDS)
                problems += [f"line {number} of its output: {fault}" for fault in faults]
                if fields.keys().isdisjoint(_INSTANT_FIELDS):
                    raise InvalidInput('"at" is missing; write an instant, or null for none')
                if at := first_instant(fields, *_INSTANT_FIELDS):
                    payload = fields.get("payload")
                    if has_secrets:
                        _refuse_secrets(key=name, payload=encode_payload(payload))
                    deadlines.append(self.deadline(key, at, payload))
            except InvalidInput as error:
                problems.append(f"line {number} of its output: {error}")
                if key is None:
                    # The line may have been meant for any key.
                    complete = False
                else:
                    keep.append(key)
        return Reading(_PLACE, deadlines, keep=keep, problems=problems, complete=complete)


def _fields(line: str) -> Mapping[str, Any]:
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise InvalidInput(f"is not a JSON object; print one to a line, such as {_EXAMPLE}")
    if type(fields.get("key")) not in (str, int) or fields["key"] == "":
        raise InvalidInput('"key" must be text or a whole number')
    return fields


def _refuse_secrets(**fields: str) -> None:
    # A secret must not be stored, and masking it would hand the receptor wrong data.
    for name, text in fields.items():
        if redact(text) != text:
            raise InvalidInput(f"its {name} holds a secret, which cannot be stored; leave that out")
