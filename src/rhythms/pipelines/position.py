"""Where a run goes on, given its journal and a file that may have been edited since."""

from collections.abc import Collection, Sequence
from operator import attrgetter

from rhythms.model.receptor import EventKind, Unfit
from rhythms.workflows.journal import FINISHED, Journal, StepState

ADDED_TOO_LATE = "added after the run had passed this place"


def resume_at(names: Sequence[str], journal: Journal, ignored: Collection[str]) -> int:
    """The index in `names` of the step to go on from. The run has passed those before it.

    A new name may be a finished step that was renamed, so a run never goes back for one. Where it
    cannot tell, this raises `Unfit`. The steps that are `ignored` say nothing of the run's place.
    """
    if journal.skipping:
        if journal.from_step not in names:
            raise Unfit(f'the workflow has no step "{journal.from_step}" to go on at')
        return names.index(journal.from_step)
    reached = sorted(
        (s for s in journal.steps.values() if s.name not in ignored and s.note != ADDED_TOO_LATE),
        key=attrgetter("position"),
    )
    failures = (step.position for step in reached if step.state is StepState.FAILED)
    # What follows a failure is `on_failure`, which may have been edited too.
    failed_at = next(failures, len(journal.events))
    start, gone = 0, None
    for step in reversed(reached):
        if step.name in names:
            start = names.index(step.name)
            break
        if gone is None and step.position < failed_at:
            if step.event.kind in (EventKind.TIMER_SET, EventKind.TIMER_FIRED):
                return _after_sleep(step.name, names, journal)
            gone = step.name if step.state is StepState.SUCCEEDED else None
    done = {step.name for step in journal.steps.values() if step.state in FINISHED}
    if gone is not None and (left := [name for name in names[start:] if name not in done]):
        raise Unfit(
            f'the last step that it finished, "{gone}", is no longer in the workflow, and '
            f'"{left[0]}" may be the same step under another name'
        )
    return start


def _after_sleep(sleep: str, names: Sequence[str], journal: Journal) -> int:
    """The sleep is no longer in the file, so go on at the first of the steps that followed it."""
    ahead = next(
        event.detail["ahead"]
        for event in reversed(journal.events)
        if event.kind == EventKind.TIMER_SET and event.step == sleep
    )
    left = [index for index, name in enumerate(names) if name in ahead]
    if ahead and not left:
        raise Unfit(
            f'the workflow was edited while the run slept in "{sleep}", and neither that step nor '
            "any that followed it is left"
        )
    return min(left, default=len(names))
