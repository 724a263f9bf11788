"""Takes a run as far as it can go in one attempt. All that it knows comes from the journal."""

import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from hashlib import blake2b
from typing import Any

from rhythms.actions.action import DATABASE_WAIT, ActionFailed, Context, Result
from rhythms.actions.templates.template import Template
from rhythms.actions.workspace import Workspace
from rhythms.model.attempt import EngineAttempt, TimedOut, active_attempt
from rhythms.model.clock import SECOND
from rhythms.model.errors import DatabaseError
from rhythms.model.outcome import keep_traceback, underlying_exception
from rhythms.model.receptor import Event, EventKind, GiveUp, Interrupted, Retry, Snooze
from rhythms.model.retry import retry_delay
from rhythms.model.signal import Signal
from rhythms.model.timers import Timer
from rhythms.pipelines.position import ADDED_TOO_LATE, resume_at
from rhythms.pipelines.results import expression_names
from rhythms.pipelines.step import Step
from rhythms.schedule import duration_micros, from_micros, to_micros
from rhythms.workflows.compaction import compaction
from rhythms.workflows.journal import (
    FINISHED,
    StepState,
    StepSummary,
    abort_reason,
    after_step_event,
    printed_detail,
    since_retried,
    summarize,
)


@dataclass(frozen=True, slots=True)
class Interpreter:
    """The handler of a workflow's receptor."""

    workflow: str
    steps: Sequence[Step]
    on_failure: Sequence[Step]
    workspace: Workspace
    at_most_once: bool
    shared: dict[str, Any] = field(default_factory=dict, compare=False)

    def __call__(self, signal: Signal) -> str | None:
        attempt = active_attempt.get()
        if attempt is None:
            raise RuntimeError("a workflow runs only in an engine; use engine.include(workflow)")
        run = None
        try:
            run = _Run(self, attempt)
            return run.proceed()
        except DatabaseError as error:
            # That is no fault of the run's, so it goes on as it would after a crash.
            if self.at_most_once and run is not None and run.in_step:
                raise Interrupted from error
            raise Retry(str(error), DATABASE_WAIT) from None


class _Run:
    def __init__(self, interpreter: Interpreter, attempt: EngineAttempt) -> None:
        self.interpreter = interpreter
        self.attempt = attempt
        self.journal = list(attempt.journal())
        self.states = _by_name(self.journal)
        self.failed: StepSummary | None = None
        self.ran_a_step = False
        # Whether a step has begun whose end is not in the journal.
        self.in_step = False
        self.masked_values: set[str] = set()
        # The exceptions of the steps that have failed for good in this attempt.
        self.causes: dict[str, BaseException | None] = {}

    def proceed(self) -> str | None:
        """Go on until the run ends, or raise what makes it wait."""
        if plan := compaction(self.journal):
            self.attempt.compact_journal(plan)
        self._await_timer()
        recent = since_retried(self.journal)
        failures = (step for step in summarize(recent) if step.state == StepState.FAILED)
        self.failed = next(failures, None) or self._run_steps()
        if self.failed is None:
            outputs = [self.states[step.name].output for step in self.interpreter.steps]
            return next(filter(None, reversed(outputs)), None)
        reasons = [f"{self.failed.name}: {self.failed.error}"]
        if self.interpreter.on_failure:
            # An alert may be retried for hours, and the next run must not wait for that.
            self.attempt.yield_turn()
        # A run that is retried by hand and fails again sends its alerts again.
        again = _by_name(since_retried(self.journal))
        for step in self.interpreter.on_failure:
            state = again.get(step.name)
            if state is None or state.state not in (*FINISHED, StepState.FAILED):
                state = self._run_step(step, state)
            if state.state == StepState.FAILED and state.name != self.failed.name:
                reasons.append(f"then {step.name}: {state.error}")
        raise GiveUp("; ".join(reasons)) from self.causes.get(self.failed.name)

    def _await_timer(self) -> None:
        # The wake time comes from the journal, so editing or removing the step does not change it.
        kinds = (EventKind.TIMER_SET, EventKind.TIMER_FIRED, EventKind.ABORTED)
        timers = [each for each in self.journal if each.kind in kinds]
        if timers and timers[-1].kind == EventKind.TIMER_SET:
            wake_at = datetime.fromisoformat(timers[-1].detail["wake_at"])
            if self.attempt.now() < wake_at:
                raise Snooze(wake_at)
            self._record(EventKind.TIMER_FIRED, str(timers[-1].step))

    def _run_steps(self) -> StepSummary | None:
        steps = self.interpreter.steps
        alerts = {step.name for step in self.interpreter.on_failure}
        journal = [event for event in self.journal if event.step not in alerts]
        start = resume_at([step.name for step in steps], journal)
        aborted = abort_reason(self.journal)
        for index, step in enumerate(steps):
            state = self.states.get(step.name)
            if state is not None and state.state in FINISHED:
                continue
            if state is None and index < start:
                self._record(EventKind.STEP_SKIPPED, step.name, note=ADDED_TOO_LATE)
            elif aborted is not None:
                # It was cut off between two steps, so the failure falls to the next.
                self._record(EventKind.STEP_FAILED, step.name, error=aborted)
                return self.states[step.name]
            elif (state := self._run_step(step, state)).state == StepState.FAILED:
                return state
        return None

    def _run_step(self, step: Step, state: StepSummary | None) -> StepSummary:
        if self.attempt.stopping.is_set():
            raise Interrupted
        if self.ran_a_step and self.attempt.draining:
            raise Snooze(0)
        self.ran_a_step = True
        context = self._context(step, state)
        try:
            if isinstance(step.if_, Template) and not context.is_true(step.if_):
                self._record(EventKind.STEP_SKIPPED, step.name, note="its condition is false")
            elif step.sleep is not None:
                self._sleep(step, step.sleep.timer(context))
            else:
                self._act(step, context)
        except ActionFailed as failure:
            failures = 1 if state is None or context.made_progress else state.failures + 1
            self._fail(step, context, failure, failures)
        return self.states[step.name]

    def _act(self, step: Step, context: Context) -> None:
        self._record(EventKind.STEP_STARTED, step.name)
        try:
            result = _perform(step, context)
        except Snooze as snooze:
            wake_at = from_micros(snooze.wake_at(to_micros(self.attempt.now())))
            timer = Timer(wake_at=wake_at, relative=snooze.relative)
            self._record(EventKind.SNOOZED, step.name, **timer.detail())
            raise
        self._record(EventKind.STEP_SUCCEEDED, step.name, **_printed(result, context))

    def _sleep(self, step: Step, timer: Timer) -> None:
        names = [each.name for each in self.interpreter.steps]
        ahead = names[names.index(step.name) + 1 :] if step.name in names else []
        self._record(EventKind.TIMER_SET, step.name, **timer.detail(), ahead=ahead)
        self._await_timer()

    def _fail(self, step: Step, context: Context, failure: ActionFailed, failures: int) -> None:
        detail = {"error": context.redact_error(str(failure)), **_printed(failure.result, context)}
        retries = step.action.default_retries if step.retries is None else step.retries
        delay = retry_delay(
            failure.__cause__,
            failures=failures,
            retries=0 if failure.permanent else retries,
            backoff=duration_micros(step.backoff),
            seed=context.id,
            retry_after=None if failure.wait is None else duration_micros(failure.wait),
        )
        cause = _cause(failure, context)
        if delay is None:
            self._record(EventKind.STEP_FAILED, step.name, **detail)
            self.causes[step.name] = cause
            return
        after = timedelta(microseconds=delay)
        wake_at = (self.attempt.now() + after).isoformat()
        self._record(EventKind.STEP_FAILED, step.name, wake_at=wake_at, **detail)
        raise Retry(f"{step.name}: {detail['error']}", after) from cause

    def _context(self, step: Step, state: StepSummary | None) -> Context:
        interpreter, attempt = self.interpreter, self.attempt
        identity = f"{attempt.signal.id}\0{interpreter.workflow}\0{step.name}"
        if self.failed is not None:
            identity += f"\0{sum(event.kind == EventKind.RETRIED for event in self.journal)}"
        results = [
            (each.name, result)
            for each in (*interpreter.steps, *interpreter.on_failure)
            # Such a step has no result, so an expression that uses it must fail.
            if (result := self.states.get(each.name)) is None or result.note != ADDED_TOO_LATE
        ]
        return Context(
            attempt=attempt,
            workspace=interpreter.workspace,
            workflow=interpreter.workflow,
            step=step.name,
            id=blake2b(identity.encode(), digest_size=16).hexdigest(),
            names=partial(
                expression_names,
                interpreter.workflow,
                attempt.delivery_id,
                attempt.signal,
                results,
                self.failed,
            ),
            access=step.action.access,
            masked_values=self.masked_values,
            timeout=(
                step.action.default_timeout
                if step.timeout is None
                else duration_micros(step.timeout) / SECOND
            ),
            progress=state.progress if state else {},
            shared=interpreter.shared,
        )

    def _record(self, kind: EventKind, step: str, **detail: Any) -> None:
        self.attempt.record(kind, step, detail)
        self.in_step = kind == EventKind.STEP_STARTED
        self.journal.append(event := Event(self.attempt.now(), kind, step, detail))
        self.states[step] = after_step_event(self.states.get(step), event)


def _by_name(journal: Sequence[Event]) -> dict[str, StepSummary]:
    return {step.name: step for step in summarize(journal)}


def _perform(step: Step, context: Context) -> Result:
    try:
        return step.action.perform(context)
    except (ActionFailed, Interrupted, Snooze):
        raise
    except TimedOut as error:
        raise ActionFailed(str(error)) from None
    except (GiveUp, Retry) as error:
        raise ActionFailed(str(error)) from error
    # A module may exit as it is imported. Left alone, exit(0) would count as the run's success.
    except (Exception, SystemExit) as error:
        reason = "".join(traceback.format_exception_only(error)).strip()
        raise ActionFailed(reason, Result(stderr=traceback.format_exc())) from error


def _cause(failure: ActionFailed, context: Context) -> BaseException | None:
    """The exception that the step's code raised, if any, with a traceback that is fit to store."""
    error = underlying_exception(failure.__cause__)
    if error is not None:
        keep_traceback(error, context.redact_error("".join(traceback.format_exception(error))))
    return error


def _printed(result: Result, context: Context) -> dict[str, Any]:
    return printed_detail(
        output=context.redact(result.output), stderr=context.redact(result.stderr)
    )
