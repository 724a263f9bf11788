"""The verdict on ticks, which it knows by arithmetic. It imports nothing of the engine."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from chaos.ledger import Call, Life, crowded, live_until
from chaos.standstill import Span, standstills
from chaos.verdict import (
    DELIVERIES_LOST,
    EARLY,
    EFFECTS,
    OVERLAPS,
    REPEATED_ONCE,
    SIGNALS_DOUBLED,
    STANDSTILLS,
    TICKS_LOST,
    Verdict,
)
from chaos.workload import CONCURRENCY, LISTENERS, SECOND, SLEEP, Listener, Workload

CRASH_LIMIT = 5
# Seconds for which due work may stand still before health must say so.
STANDSTILL = 60
OPEN_STATES = ("waiting", "queued", "running", "retrying", "sleeping", "held")


class Record(NamedTuple):
    """A line of history: a signal, or misses if it has no `signal_id`."""

    lane: str
    signal: str
    signal_id: str | None
    intended_at: int
    actual_at: int
    missed_count: int
    covers_from: int


class Ending(NamedTuple):
    """What history says of a delivery that did not succeed."""

    state: str
    error: str


class Evidence(NamedTuple):
    """What was asked for, what the engine says that it did, and what was seen to happen."""

    workload: Workload
    history: list[Record]
    endings: Mapping[tuple[str, str], Ending]
    lives: list[Life]
    effects: Counter[str]
    # When the replicas were told to stop.
    ended_at: int = 0


def check(evidence: Evidence, standstill: int = STANDSTILL) -> Verdict:
    """Hold a finished run to the promises."""
    # The calls of tasks and of Python workflows answer to no tick, and have their own checkers.
    ours = {"welcome", *(each.name for each in LISTENERS)}
    lives = [
        life._replace(calls=[call for call in life.calls if call.receptor in ours])
        for life in evidence.lives
    ]
    evidence, verdict = evidence._replace(lives=lives), Verdict()
    _check_ticks(evidence, verdict)
    _check_deliveries(evidence, verdict)
    _check_overlaps(evidence, verdict)
    _check_standstills(evidence, verdict, standstill * SECOND)
    return verdict


def _check_ticks(evidence: Evidence, verdict: Verdict) -> None:
    """A deadline's instant counts as a tick."""
    workload, violations = evidence.workload, verdict.violations
    beats = {beat.name: beat for beat in workload.beats}
    owed = {(beat.name, tick) for beat in workload.beats for tick in beat.ticks}
    verdict.figures.update({"Ticks": len(owed), "Deadlines": len(workload.promises)})
    optional = set()
    for promise in workload.promises:
        if promise.edit_at is None:
            owed.add((promise.key, promise.at))
        elif promise.edited_at is None or promise.edited_at >= promise.at:
            optional.add((promise.key, promise.at))
        if promise.moved_to is not None:
            owed.add((promise.key, promise.moved_to))
        verdict.figures["Deadlines moved or cancelled"] += promise.edit_at is not None

    accounted: Counter[tuple[str, int]] = Counter()
    for record in evidence.history:
        if record.actual_at < record.intended_at:
            violations[EARLY].append(str(record))
        if record.signal_id is not None:
            accounted[record.lane, record.intended_at] += 1
            verdict.figures["Signals"] += 1
        # Under `all` nothing but a signal of its own accounts for a tick.
        if record.missed_count and (beat := beats[record.lane]).catchup != "all":
            past = record.covers_from + record.missed_count * beat.step
            accounted.update((beat.name, t) for t in range(record.covers_from, past, beat.step))
            verdict.figures["Ticks coalesced or missed, by policy"] += record.missed_count

    violations[TICKS_LOST] += map(str, sorted(owed - accounted.keys()))
    allowed = owed | optional
    violations[SIGNALS_DOUBLED] += [
        f"{tick} is accounted for {count} times, not {int(tick in allowed)}"
        for tick, count in accounted.items()
        if count > (tick in allowed)
    ]
    known = {(each.signal_id, each.lane, each.intended_at) for each in evidence.history}
    seen = {(call.signal_id, call.lane, call.intended_at) for call in _calls(evidence)}
    violations[SIGNALS_DOUBLED] += [f"{each} is not in history" for each in seen - known]


def _check_deliveries(evidence: Evidence, verdict: Verdict) -> None:
    violations = verdict.violations
    calls: dict[tuple[str, str | None], list[Call]] = defaultdict(list)
    for call in _calls(evidence):
        calls[call.receptor, call.signal_id].append(call)
        if call.began < call.intended_at:
            violations[EARLY].append(str(call))
    signals = [each for each in evidence.history if each.signal_id is not None]
    in_order = sorted(signals, key=lambda each: each.intended_at)
    # By receptor and lane, the latest tick whose delivery gave way to no other.
    standing = {
        (listener.name, each.lane): each.intended_at
        for listener in LISTENERS
        if listener.overlap == "latest"
        for each in in_order
        if evidence.endings.get((listener.name, each.signal_id or ""), ("",))[0] != "superseded"
    }
    cancelled = {p.key for p in evidence.workload.promises if p.edit_at and p.moved_to is None}

    def is_excused(listener: Listener, record: Record, ending: Ending, begun: bool) -> bool:
        match ending.state:
            case "superseded":
                followed = standing.get((listener.name, record.lane), 0) >= record.intended_at
                return followed and not begun
            case "skipped":
                return listener.overlap == "skip" and not begun
            case "cancelled":
                return record.lane in cancelled
            case "failed" if listener.name == "once":
                return "at most once" in ending.error
            case "failed" if listener.name == "poison":
                died = re.search(r"died (\d+) times", ending.error)
                return died is not None and int(died[1]) >= CRASH_LIMIT
        return False

    for listener in LISTENERS:
        for record in (each for each in signals if each.signal in listener.signals):
            assert record.signal_id is not None
            made = calls[listener.name, record.signal_id]
            ending = evidence.endings.get((listener.name, record.signal_id))
            where = f"{listener.name} on {record.lane} at {record.intended_at}"
            verdict.figures["Deliveries"] += 1
            # A call that raised is tried again on purpose.
            repeats = sum(call.succeeded or call.ended is None for call in made) - 1
            verdict.figures["Deliveries repeated"] += repeats > 0
            if ending is None:
                if not any(call.succeeded for call in made):
                    violations[DELIVERIES_LOST].append(f"{where} never ran to its end")
            elif is_excused(listener, record, ending, bool(made)):
                verdict.figures[f"Deliveries {ending.state}, with the reason"] += 1
            else:
                violations[DELIVERIES_LOST].append(f"{where} is {ending.state} {ending.error}")

            if listener.name == "once" and len(made) > 1:
                violations[REPEATED_ONCE].append(where)
            elif listener.name == "transactional":
                effects = evidence.effects[record.signal_id]
                if effects != (ending is None and bool(made)):
                    violations[EFFECTS].append(f"{where} took effect {effects} times")
            elif listener.name == "poison":
                verdict.figures["Replicas that poison killed"] += len(made)
            elif listener.name == "onboarding" and made:
                verdict.figures["Runs that slept"] += 1
                welcomes = [c.ended for c in calls["welcome", record.signal_id] if c.ended]
                if not welcomes:
                    violations[DELIVERIES_LOST].append(f"{where} left out its first step")
                elif min(call.began for call in made) < min(welcomes) + SLEEP:
                    violations[EARLY].append(f"{where} woke early")


def _check_overlaps(evidence: Evidence, verdict: Verdict) -> None:
    one_a_lane = {each.name for each in LISTENERS if each.overlap != "allow"}
    spans: dict[tuple[str, str, int], list[tuple[int, int]]] = defaultdict(list)
    for life in evidence.lives:
        for call in life.calls:
            if (end := live_until(call, life)) > call.began:
                # Even where a lane may overlap, a delivery must not overlap itself.
                scope = call.lane if call.receptor in one_a_lane else call.signal_id
                spans[call.receptor, scope, 1].append((call.began, end))
                if call.receptor == "limited":
                    spans[call.receptor, "all signals", CONCURRENCY].append((call.began, end))
    for (receptor, scope, limit), found in spans.items():
        verdict.violations[OVERLAPS] += [
            f"{receptor} on {scope} at {at}" for at in crowded(found, limit)
        ]


def _check_standstills(evidence: Evidence, verdict: Verdict, limit: int) -> None:
    calls: dict[str, list[Span]] = defaultdict(list)
    began: dict[tuple[str, str], int] = {}
    for life in evidence.lives:
        for call in life.calls:
            # A workflow moves when any of its steps is called.
            receptor = "onboarding" if call.receptor == "welcome" else call.receptor
            calls[receptor].append(Span(call.began, max(call.began, live_until(call, life))))
            key = call.receptor, call.signal_id
            began[key] = min(call.began, began.get(key, call.began))
    unhealthy_at = [at for life in evidence.lives for at in life.unhealthy_at]
    for listener in LISTENERS:
        waits = []
        for record in evidence.history:
            key = listener.name, record.signal_id or ""
            is_open = key in evidence.endings and evidence.endings[key].state in OPEN_STATES
            if key in began or is_open:
                waits.append(Span(record.covers_from, began.get(key, evidence.ended_at)))
        found = standstills(waits, calls[listener.name], unhealthy_at, evidence.ended_at, limit)
        verdict.violations[STANDSTILLS] += [
            f"{listener.name} for {(end - start) // SECOND} s from {start}" for start, end in found
        ]


def _calls(evidence: Evidence) -> Iterator[Call]:
    return (call for life in evidence.lives for call in life.calls)
