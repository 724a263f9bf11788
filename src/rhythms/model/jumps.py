"""Detects clock jumps, and tells a clock that was corrected from one that is wrong."""

import json
from enum import Enum, auto
from typing import NamedTuple

from rhythms.model.clock import DAY, MINUTE
from rhythms.schedule.instants import Micros

LONG_JUMP = 5 * MINUTE
LONG_STEP_BACK = 5 * MINUTE
# `Timeline.seen_at` is saved this often, so it may lag the clock by this much.
SAVE_EVERY = MINUTE
JUMP_THAT_PAUSES_PRUNING = 7 * DAY
# Every suspend and restart is a jump too, so keep enough that a wrong clock's is not pushed out.
LATEST_JUMPS_KEPT = 50
LONGEST_JUMPS_KEPT = 10


class Timeline(NamedTuple):
    """The latest instant that a deployment has seen, and the spans it jumped over as JSON."""

    seen_at: Micros
    jumps: str


class ClockState(Enum):
    """How the clock compares with the timeline."""

    STEADY = auto()
    # It is back inside a span that it had jumped over.
    CORRECTED = auto()
    # It is far behind what has been seen, and nothing explains that.
    BEHIND = auto()


def observe(timeline: Timeline, now: Micros) -> tuple[ClockState, Timeline]:
    """Compare `now` with the timeline, and return the result and the timeline to store."""
    jumps = json.loads(timeline.jumps)
    behind = timeline.seen_at - now
    jumped_over = any(start - LONG_STEP_BACK <= now < end for start, end in jumps)
    if jumped_over and behind > LONG_STEP_BACK - SAVE_EVERY:
        earlier = [[start, end] for start, end in jumps if end <= now]
        return ClockState.CORRECTED, Timeline(now, json.dumps(earlier))
    if behind > LONG_STEP_BACK:
        return ClockState.BEHIND, timeline
    if -behind > LONG_JUMP:
        jumps = _worth_keeping([*jumps, [timeline.seen_at, now]])
    return ClockState.STEADY, Timeline(max(now, timeline.seen_at), json.dumps(jumps))


def may_prune(timeline: Timeline, now: Micros) -> bool:
    """Whether the clock can be trusted enough to delete history by age."""
    return abs(now - timeline.seen_at) <= LONG_JUMP and not any(
        end - start > JUMP_THAT_PAUSES_PRUNING and now < end + DAY
        for start, end in json.loads(timeline.jumps)
    )


def _worth_keeping(jumps: list[list[Micros]]) -> list[list[Micros]]:
    older, latest = jumps[:-LATEST_JUMPS_KEPT], jumps[-LATEST_JUMPS_KEPT:]
    longest = sorted(older, key=lambda jump: jump[1] - jump[0])[-LONGEST_JUMPS_KEPT:]
    return longest + latest
