"""Which delivery is to blame when a process dies, judged from the journals of those it cut off.

A dead process names no culprit. But a delivery that kills its process does so again, so it is
blamed only for the crashes in which nothing else was being cut off a second time. Deliveries that
keep being cut off together restart one after another, until one of them is cut off without the
others.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from rhythms.model.clock import SECOND
from rhythms.model.receptor import Event, EventKind
from rhythms.schedule.instants import Micros, to_micros

# A delivery fails once it has been blamed for this many crashes.
CRASH_LIMIT = 5
# From this many crashes on, a delivery does not restart together with those it was cut off with.
STAGGER_FROM = 3
# The last of them waits this long at first, and twice as long after each further shared crash.
FIRST_STAGGER = 5 * SECOND
MOST_DOUBLINGS = 14

# After one of these, a delivery's earlier crashes no longer count.
_FRESH_START = (
    EventKind.RETRIED,
    EventKind.ABORTED,
    EventKind.STEP_PROGRESS,
    EventKind.STEP_SUCCEEDED,
    EventKind.TIMER_FIRED,
)


class Verdict(NamedTuple):
    """What one crash means for one of the deliveries that it cut off."""

    # Its crashes since it last made progress, this one included.
    crashes: int
    blamed: bool
    # Whether the crash cut off nothing else.
    alone: bool
    fails: bool
    delay: int

    def detail(self) -> dict[str, bool]:
        """What the journal must keep for the next verdict."""
        return {"blamed": self.blamed, "alone": self.alone}


def judge(
    journals: Mapping[int, Sequence[Event]], culprit_found_at: Micros | None
) -> dict[int, Verdict]:
    """A verdict for each delivery that a crash cut off, by id, given its journal.

    `culprit_found_at` is when any delivery last failed by its crashes. That one explains the
    earlier crashes of its neighbours.
    """
    earlier = {each: _crashes_since_progress(journal) for each, journal in journals.items()}
    repeated = [each for each, crashes in earlier.items() if crashes]
    unexplained = {
        each: [
            c for c in crashes if c.detail["alone"] or to_micros(c.at) >= (culprit_found_at or 0)
        ]
        for each, crashes in earlier.items()
    }
    # The one that restarted last goes first, so that each is tried without the others in time.
    staggered = sorted(
        (each for each in repeated if len(unexplained[each]) + 1 >= STAGGER_FROM),
        key=lambda each: (_restarted_at(earlier[each][-1]), each),
        reverse=True,
    )
    # Those with fewer crashes get the first half of the time, so that they can end in it.
    first = len(staggered) if len(staggered) < len(journals) else 0
    places = {each: place for place, each in enumerate(staggered, first)}
    verdicts = {}
    for each, crashes in unexplained.items():
        blamed = repeated in ([], [each])
        blames = blamed + sum(crash.detail["blamed"] for crash in crashes)
        delay = 0
        if place := places.get(each):
            doublings = min(max(len(crashes) - blames - 1, 0), MOST_DOUBLINGS)
            delay = (FIRST_STAGGER << doublings) * place // places[staggered[-1]]
        verdicts[each] = Verdict(
            crashes=len(earlier[each]) + 1,
            blamed=blamed,
            alone=len(journals) == 1,
            fails=blames >= CRASH_LIMIT,
            delay=delay,
        )
    return verdicts


def _crashes_since_progress(journal: Sequence[Event]) -> list[Event]:
    crashes: list[Event] = []
    for event in journal:
        failed_for_good = event.kind == EventKind.STEP_FAILED and "wake_at" not in event.detail
        if event.kind in _FRESH_START or failed_for_good:
            crashes = []
        # An attempt that a shutdown or an outage cut off has no verdict.
        elif event.kind == EventKind.CUT_OFF and "blamed" in event.detail:
            crashes.append(event)
    return crashes


def _restarted_at(crash: Event) -> datetime:
    due_at = crash.detail.get("due_at")
    return crash.at if due_at is None else max(crash.at, datetime.fromisoformat(due_at))
