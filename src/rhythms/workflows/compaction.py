"""Keeps a step that is retried or snoozed from lengthening the journal that each wake reads."""

from collections.abc import Sequence

from rhythms.model.attempt import Compaction
from rhythms.model.receptor import Event, EventKind
from rhythms.workflows.journal import summarize

# The journal keeps a step's first try, and this many of those before the one that is next.
KEPT_TRIES = 10

# The run's own events that come between one step's tries. Any other, such as a retry by hand,
# changes how the run goes on, and so is never dropped.
_BETWEEN_TRIES = (EventKind.ATTEMPT_FAILED, EventKind.CUT_OFF, EventKind.HELD, EventKind.RELEASED)


def compaction(journal: Sequence[Event]) -> Compaction | None:
    """Which tries of the run's latest step to drop, and the one event that stands for them."""
    step = next((event.step for event in reversed(journal) if event.step), None)
    tries: list[int] = []
    for index, event in enumerate(journal):
        if event.step != step and event.kind not in _BETWEEN_TRIES:
            tries = []
        elif event.kind in (EventKind.STEP_STARTED, EventKind.TRIES_DROPPED):
            tries.append(index)
    dropped = [journal[index] for index in tries[1:-KEPT_TRIES]]
    if all(event.kind == EventKind.TRIES_DROPPED for event in dropped):
        return None
    start, stop = tries[1], tries[-KEPT_TRIES]
    summary = next(each for each in summarize(journal[:stop]) if each.name == step)
    detail = {
        "tries": sum(event.detail.get("tries", 1) for event in dropped),
        "attempts": summary.attempts,
        "failures": summary.failures,
        "progress": summary.progress,
    }
    replacement = Event(journal[stop - 1].at, EventKind.TRIES_DROPPED, step, detail)
    return Compaction(len(journal), start, stop, replacement)
