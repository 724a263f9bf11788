"""Clock jumps: telling a clock that has been put right from one that has gone wrong."""

import json
from enum import Enum, auto
from typing import NamedTuple

from rhythms.model.clock import DAY, HOUR, MINUTE
from rhythms.schedule.instants import Micros

LONG_JUMP = 3 * HOUR
LONG_STEP_BACK = 5 * MINUTE
JUMP_THAT_PAUSES_PRUNING = 7 * DAY
# Each night's sleep is a jump too, so the one that matters may be a while back.
JUMPS_REMEMBERED = 50


class Timeline(NamedTuple):
    """The latest instant that a deployment has seen, and the spans it jumped over as JSON."""

    seen_at: Micros
    jumps: str


class Finding(Enum):
    """What the present says about the clock."""

    STEADY = auto()
    # It is back inside a span that it had jumped over.
    CORRECTED = auto()
    # It is far behind what has been seen, and nothing explains that.
    BEHIND = auto()


def observe(timeline: Timeline, now: Micros) -> tuple[Finding, Timeline]:
    """Compare the present with what has been seen, and return what to remember."""
    jumps = json.loads(timeline.jumps)
    if now >= timeline.seen_at - LONG_STEP_BACK:
        if now - timeline.seen_at > LONG_JUMP:
            jumps = [*jumps, [timeline.seen_at, now]][-JUMPS_REMEMBERED:]
        return Finding.STEADY, Timeline(max(now, timeline.seen_at), json.dumps(jumps))
    if any(start - LONG_STEP_BACK <= now < end for start, end in jumps):
        earlier = [[start, end] for start, end in jumps if end <= now]
        return Finding.CORRECTED, Timeline(now, json.dumps(earlier))
    return Finding.BEHIND, timeline


def may_prune(timeline: Timeline, now: Micros) -> bool:
    """Whether the present can be trusted to say what is old."""
    return abs(now - timeline.seen_at) <= LONG_JUMP and not any(
        end - start > JUMP_THAT_PAUSES_PRUNING and now < end + DAY
        for start, end in json.loads(timeline.jumps)
    )
