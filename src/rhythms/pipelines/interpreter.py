"""Takes a run of a YAML workflow as far as it can go in one attempt."""

import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from hashlib import blake2b
from typing import Any

from rhythms.actions.action import ActionFailed, Context, Result
from rhythms.actions.templates.template import Template
from rhythms.actions.workspace import Workspace
from rhythms.model.attempt import TimedOut
from rhythms.model.clock import SECOND
from rhythms.model.outcome import keep_traceback, underlying_exception
from rhythms.model.receptor import EventKind, GiveUp, Interrupted, Retry, Snooze, Unfit
from rhythms.model.signal import Signal
from rhythms.pipelines.position import ADDED_TOO_LATE, resume_at
from rhythms.pipelines.results import StepResults, expression_names
from rhythms.pipelines.step import Step
from rhythms.schedule import duration_micros
from rhythms.workflows.journal import ENDED, FINISHED, PASSED_OVER, Journal, StepRecord, StepState
from rhythms.workflows.redaction import printed_detail
from rhythms.workflows.runner import Failure, RetryPolicy, Runner, running


@dataclass(frozen=True)
class Interpreter:
    """The handler of a workflow's receptor."""

    workflow: str
    steps: Sequence[Step]
    on_failure: Sequence[Step]
    workspace: Workspace
    at_most_once: bool
    shared: dict[str, Any] = field(default_factory=dict, compare=False)

    def __call__(self, signal: Signal) -> str | None:
        with running(at_most_once=self.at_most_once) as runner:
            return _Pass(self, runner).proceed()

    def rehearse(self, delivery_id: int, signal: Signal, journal: Journal) -> list[str]:
        """The new steps that a run would pass over. It raises `Unfit` if the run would be held."""
        if journal.skipping or _first_failure(journal) is not None:
            return []
        return [name for name in self.names[: self.start(journal)] if name not in journal.steps]

    def start(self, journal: Journal) -> int:
        return resume_at(self.names, journal, {step.name for step in self.on_failure})

    @cached_property
    def names(self) -> list[str]:
        return [step.name for step in self.steps]

    @cached_property
    def all_names(self) -> Mapping[str, None]:
        return dict.fromkeys(step.name for step in (*self.steps, *self.on_failure))


class _Pass:
    """One attempt's way through the steps."""

    def __init__(self, interpreter: Interpreter, runner: Runner) -> None:
        self.interpreter = interpreter
        self.runner = runner
        self.journal = runner.journal
        self.failed: StepRecord | None = None
        self.masked_values: set[str] = set()

    def proceed(self) -> str | None:
        """Go on until the run ends, or raise what makes it wait."""
        self._end_sleeps()
        self.failed = _first_failure(self.journal) or self._run_steps()
        if self.failed is not None:
            raise self.runner.failure(self.failed.name, self._run_on_failure(self.failed))
        steps = (self.journal.steps[name] for name in reversed(self.interpreter.names))
        return next(filter(None, (step.summary().output for step in steps)), None)

    def _end_sleeps(self) -> None:
        # The wake time comes from the journal, so editing or removing the step does not change it.
        for step in [each for each in self.journal.open.values() if each.is_waiting]:
            if not self.journal.skipping:
                self.runner.wake(step)
            elif step.name not in self.interpreter.names:
                self._skip(step.name, PASSED_OVER)

    def _run_steps(self) -> StepRecord | None:
        start, skipping = self.interpreter.start(self.journal), self.journal.skipping
        for index, step in enumerate(self.interpreter.steps):
            earlier = self.journal.steps.get(step.name)
            if earlier is not None and earlier.state in FINISHED:
                continue
            if index < start and (skipping or earlier is None):
                self._skip(step.name, PASSED_OVER if skipping else ADDED_TOO_LATE)
            elif (aborted := self.journal.abort_reason) is not None:
                # It was cut off between two steps, so the failure falls to the next.
                return self.runner.fail(step.name, Failure(aborted))
            elif (ended := self._run_step(step, earlier)).state is StepState.FAILED:
                return ended
        return None

    def _run_on_failure(self, failed: StepRecord) -> str:
        """Take the steps of `on_failure`, and say why the run has failed."""
        reasons = [f"{failed.name}: {failed.error}"]
        if self.interpreter.on_failure:
            # An alert may be retried for hours, and the next run must not wait for that.
            self.runner.attempt.yield_turn()
        # A run that is retried by hand and fails again sends its alerts again, from their start.
        recent = Journal(self.journal.events[self.journal.retried + 1 :])
        for step in self.interpreter.on_failure:
            taken = recent.steps.get(step.name)
            if taken is None or taken.state not in ENDED:
                taken = self._run_step(step, taken)
            if taken.state is StepState.FAILED and taken.name != failed.name:
                reasons.append(f"then {step.name}: {taken.error}")
        return "; ".join(reasons)

    def _run_step(self, step: Step, earlier: StepRecord | None) -> StepRecord:
        runner = self.runner
        runner.check_stop()
        if (sleep := runner.waiting(step.name)) is not None:
            return runner.wake(sleep)
        results = StepResults(self.interpreter.all_names, self.journal)
        context = self._context(step, earlier, results)
        try:
            if isinstance(step.if_, Template) and not context.is_true(step.if_):
                return self._skip(step.name, "its condition is false")
            if step.sleep is not None:
                names = self.interpreter.names
                ahead = names[names.index(step.name) + 1 :] if step.name in names else []
                return runner.sleep(step.name, step.sleep.timer(context), ahead=ahead)
        except ActionFailed as error:
            return runner.fail(step.name, self._failure(error, context, results))

        def perform() -> Mapping[str, Any] | Failure:
            try:
                return _printed(_perform(step, context), context)
            except ActionFailed as error:
                return self._failure(error, context, results)

        retries = step.action.default_retries if step.retries is None else step.retries
        return runner.step(
            step.name,
            perform,
            RetryPolicy(retries, duration_micros(step.backoff)),
            # Other actions take far longer than a commit, and a cancel should come before them.
            defer_start=step.call is not None,
            is_last=step is self.interpreter.steps[-1],
        )

    def _skip(self, name: str, note: str) -> StepRecord:
        self.runner.record(EventKind.STEP_SKIPPED, name, {"note": note}, defer=True)
        return self.journal.steps[name]

    def _failure(self, failure: ActionFailed, context: Context, results: StepResults) -> Failure:
        if results.missed is not None and failure.permanent and self.failed is None:
            raise Unfit(
                f'the step "{context.step}" reads the result of "{results.missed}", which was '
                f"{ADDED_TOO_LATE}"
            )
        if (cause := underlying_exception(failure.__cause__)) is not None:
            keep_traceback(cause, context.redact_error("".join(traceback.format_exception(cause))))
        return Failure(
            error=context.redact_error(str(failure)),
            detail=_printed(failure.result, context),
            exception=failure.__cause__,
            permanent=failure.permanent,
            retry_after=None if failure.wait is None else duration_micros(failure.wait),
            made_progress=context.made_progress,
        )

    def _context(self, step: Step, earlier: StepRecord | None, results: StepResults) -> Context:
        interpreter, attempt = self.interpreter, self.runner.attempt
        identity = f"{attempt.signal.id}\0{interpreter.workflow}\0{step.name}"
        if self.failed is not None:
            identity += f"\0{self.journal.retries}"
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
                None if self.failed is None else self.failed.summary(),
            ),
            access=step.action.access,
            masked_values=self.masked_values,
            timeout=(
                step.action.default_timeout
                if step.timeout is None
                else duration_micros(step.timeout) / SECOND
            ),
            progress=earlier.progress if earlier else {},
            shared=interpreter.shared,
        )


def _first_failure(journal: Journal) -> StepRecord | None:
    """The step that has failed the run, unless an operator has retried the run since."""
    return min(journal.failed_since_retry(), key=lambda step: step.position, default=None)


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


def _printed(result: Result, context: Context) -> dict[str, Any]:
    return printed_detail(
        output=context.redact(result.output), stderr=context.redact(result.stderr)
    )
