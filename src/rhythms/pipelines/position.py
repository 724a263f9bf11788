"""Where a run goes on, given its journal and a file that may have been edited since."""

from collections.abc import Sequence

from rhythms.model.receptor import Event, EventKind, GiveUp
from rhythms.workflows.journal import since_retried

ADDED_TOO_LATE = "added after the run had passed this place"


def resume_at(names: Sequence[str], journal: Sequence[Event]) -> int:
    """The index in `names` of the step to go on from. The run has passed those before it.

    A new name may be a finished step that was renamed, so a run never goes back for one.
    """
    reached = [
        event for event in journal if event.step and event.detail.get("note") != ADDED_TOO_LATE
    ]
    if reached and (last := reached[-1].step) not in names:
        timers = [
            each for each in reached if each.kind == EventKind.TIMER_SET and each.step == last
        ]
        # The sleep is no longer in the file, so go on at the first of the steps that followed it.
        for timer in timers[-1:]:
            ahead = timer.detail["ahead"]
            left = [index for index, name in enumerate(names) if name in ahead]
            if left or not ahead:
                return min(left, default=len(names))
            if reached[-1] in since_retried(journal):
                raise GiveUp(
                    f'the workflow was edited while the run slept in "{last}", and neither that '
                    "step nor any that followed it is left; retry the run to go on after the "
                    "last step that it finished"
                )
    return next((names.index(event.step) for event in reversed(reached) if event.step in names), 0)
