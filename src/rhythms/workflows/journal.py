"""Reads a run's journal as the state of each of its steps."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any

from rhythms.model.limits import REPLACEMENT
from rhythms.model.receptor import Event, EventKind
from rhythms.model.secrets import REDACTED
from rhythms.workflows.redaction import NOT_TEXT, TOO_LARGE, Omissions, Redacted

# The key in an event's detail that says how its output and stderr differ from what was printed.
OMISSIONS = "omissions"
# The kind of event that stands for the middle tries of a step that was tried many times.
TRIES_DROPPED = "tries_dropped"


class StepState(StrEnum):
    """Where a step stands."""

    RUNNING = "running"
    STUCK = "stuck"
    SLEEPING = "sleeping"
    RETRYING = "retrying"
    CUT_OFF = "cut_off"
    SUCCEEDED = "succeeded"
    SKIPPED = "skipped"
    FAILED = "failed"
    CANCELLED = "cancelled"


FINISHED = (StepState.SUCCEEDED, StepState.SKIPPED)


@dataclass(frozen=True, slots=True)
class StepSummary:
    """One step of one run.

    `wake_at` is the end of its sleep, or of its wait for a retry. `failures` are those that count
    against its retries. `note` says why it was skipped. `duration` is from its start to its end,
    less the `idle` time between an end and a retry by hand.
    """

    name: str
    state: StepState
    attempts: int = 0
    started_at: datetime | None = None
    ended_at: datetime | None = None
    output: str = ""
    stderr: str = ""
    error: str | None = None
    wake_at: datetime | None = None
    note: str | None = None
    failures: int = 0
    progress: Mapping[str, Any] = field(default_factory=dict, hash=False)
    idle: timedelta = timedelta(0)
    duration: timedelta | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        if self.started_at is not None and self.ended_at is not None:
            took = max(self.ended_at - self.started_at - self.idle, timedelta(0))
            object.__setattr__(self, "duration", took)


def summarize(journal: Iterable[Event]) -> list[StepSummary]:
    """The steps that a run has reached, in the order in which it reached them."""
    steps: dict[str, StepSummary] = {}
    for event in journal:
        if event.step is None:
            steps = {name: _after_run_event(step, event) for name, step in steps.items()}
        else:
            steps[event.step] = after_step_event(steps.get(event.step), event)
    return list(steps.values())


def since_retried(journal: Sequence[Event]) -> Sequence[Event]:
    """The events since an operator last retried the run."""
    marks = [index for index, event in enumerate(journal) if event.kind == EventKind.RETRIED]
    return journal[marks[-1] + 1 :] if marks else journal


def abort_reason(journal: Sequence[Event]) -> str | None:
    """Why the engine has ended the run's steps, unless an operator has retried it since."""
    aborts = (event for event in since_retried(journal) if event.kind == EventKind.ABORTED)
    return next((str(event.detail.get("error")) for event in aborts), None)


def _after_run_event(step: StepSummary, event: Event) -> StepSummary:
    if step.state in FINISHED:
        return step
    match event.kind:
        case EventKind.RETRIED if step.state == StepState.CANCELLED:
            state = StepState.SLEEPING if step.wake_at and not step.error else StepState.RETRYING
            return replace(_reopened(step, event.at), state=state, failures=0)
        case EventKind.RETRIED if step.state != StepState.FAILED:
            return replace(_reopened(step, event.at), failures=0)
        case EventKind.RETRIED:
            return replace(step, failures=0)
        case EventKind.CANCELLED if step.state != StepState.FAILED:
            return replace(step, state=StepState.CANCELLED, ended_at=step.ended_at or event.at)
        case EventKind.ABORTED if step.state not in (StepState.FAILED, StepState.CANCELLED):
            error = event.detail.get("error")
            return replace(
                step, state=StepState.FAILED, ended_at=event.at, error=error, wake_at=None
            )
        case EventKind.CUT_OFF if step.state in (StepState.RUNNING, StepState.STUCK):
            step = replace(step, state=StepState.CUT_OFF)
    # An attempt with no other due after it has ended the run, and with it any unfinished step.
    if event.kind in (EventKind.CUT_OFF, EventKind.ATTEMPT_FAILED) and "due_at" not in event.detail:
        return replace(step, ended_at=step.ended_at or event.at)
    return step


def _reopened(step: StepSummary, at: datetime) -> StepSummary:
    """The step as it goes on at `at`. If it had ended, the time since then is no part of it."""
    if step.ended_at is None:
        return step
    idle = step.idle + (at - step.ended_at) if step.started_at else step.idle
    return replace(step, ended_at=None, idle=idle)


def after_step_event(step: StepSummary | None, event: Event) -> StepSummary:
    """A step's summary once `event`, one of its own, has happened."""
    step = step or StepSummary(str(event.step), StepState.RUNNING)
    detail = event.detail
    wake_at = datetime.fromisoformat(detail["wake_at"]) if "wake_at" in detail else None
    ended = replace(
        _reopened(step, event.at),
        ended_at=event.at,
        output=_stored(detail, "output"),
        stderr=_stored(detail, "stderr"),
        error=detail.get("error"),
        wake_at=wake_at,
    )
    match event.kind:
        case EventKind.STEP_STARTED | EventKind.TIMER_SET:
            return replace(
                ended,
                state=StepState.SLEEPING if wake_at else StepState.RUNNING,
                attempts=step.attempts + 1,
                started_at=step.started_at or event.at,
                ended_at=None,
            )
        case EventKind.STEP_PROGRESS:
            # Progress resets the count of failures, so each part of a step has all its retries.
            return replace(step, progress=detail, failures=0)
        case kind if kind == TRIES_DROPPED:
            return replace(
                step,
                attempts=detail["attempts"],
                failures=detail["failures"],
                progress=detail["progress"],
            )
        case EventKind.SNOOZED:
            # A snooze spends no attempt, and the call that follows it counts this one again.
            return replace(
                ended, state=StepState.SLEEPING, attempts=step.attempts - 1, ended_at=None
            )
        case EventKind.STUCK:
            return replace(ended, state=StepState.STUCK, ended_at=None)
        case EventKind.STEP_SUCCEEDED:
            return replace(ended, state=StepState.SUCCEEDED, progress={})
        case EventKind.TIMER_FIRED:
            return replace(ended, state=StepState.SUCCEEDED, wake_at=step.wake_at)
        case EventKind.STEP_SKIPPED:
            return replace(ended, state=StepState.SKIPPED, note=detail.get("note"))
        case EventKind.STEP_FAILED if wake_at:
            return replace(
                ended, state=StepState.RETRYING, ended_at=None, failures=step.failures + 1
            )
        case EventKind.STEP_FAILED:
            return replace(ended, state=StepState.FAILED, failures=step.failures + 1)
    return step


def printed_detail(**streams: Redacted) -> dict[str, Any]:
    """The detail of an event that records a step's `output` and `stderr`."""
    detail: dict[str, Any] = {name: str(text) for name, text in streams.items() if text}
    for name, text in streams.items():
        if text.omissions != _apparent_omissions(text, ()):
            detail.setdefault(OMISSIONS, {})[name] = text.omissions.to_json()
    return detail


def _stored(detail: Mapping[str, Any], stream: str) -> Redacted:
    text = detail.get(stream, "")
    if (recorded := detail.get(OMISSIONS, {}).get(stream)) is not None:
        return Redacted(text, Omissions(**recorded))
    variables = detail.get("variables", ()) if stream == "output" else ()
    return Redacted(text, _apparent_omissions(text, variables))


def _apparent_omissions(text: str, variables: Sequence[str | None]) -> Omissions:
    """What the marks in `text` imply. Format 1 recorded only those marks, and `variables`."""
    if text.endswith("\n[cut at 1 MiB]") or text.startswith("[cut]\n"):
        return Omissions(loss=TOO_LARGE)
    if REPLACEMENT in text:
        return Omissions(loss=NOT_TEXT)
    names = variables or [None] * text.count(REDACTED)
    # No variable is named "=", so a mask without a name is never put back.
    return Omissions(
        masks=[name or "=" for name in names], variables={name: name for name in names if name}
    )
