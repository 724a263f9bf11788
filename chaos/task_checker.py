"""The verdict on tasks: their calls, keys, limits and rates. It imports nothing of the engine."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from chaos.ledger import Call, Life, crowded, live_until
from chaos.orders import (
    FULFIL,
    KEYED,
    METERED,
    POOL_LIMIT,
    POOLED,
    RATE,
    RATE_PERIOD,
    TENANT_LIMIT,
    Order,
    receipt,
)
from chaos.verdict import CALLS_LOST, EARLY, KEY_RUNNING, KEY_WAITING, LIMITS, RATES, Verdict


class Outcome(NamedTuple):
    """What a call's handle says of it."""

    state: str
    result: str | None


def check_tasks(
    orders: Sequence[Order], outcomes: Mapping[str, Outcome], lives: list[Life], verdict: Verdict
) -> None:
    """`outcomes` has, by id, the confirmed calls that the engine knows of."""
    orders = [each for each in orders if each.task != FULFIL]
    _check_calls(orders, outcomes, lives, verdict)
    _check_waiting(orders, lives, verdict)
    _check_limits(lives, verdict)
    _check_rate(lives, verdict)


def _check_calls(
    orders: Sequence[Order], outcomes: Mapping[str, Outcome], lives: list[Life], verdict: Verdict
) -> None:
    calls: dict[tuple[str, str | None], list[Call]] = defaultdict(list)
    for life in lives:
        for call in life.calls:
            calls[call.receptor, call.signal_id].append(call)
    lost = verdict.violations[CALLS_LOST]
    for order in orders:
        made, outcome = calls[order.task, order.call_id], outcomes.get(order.call_id or "")
        if outcome is None or outcome.result != receipt(order.number, order.tenant):
            lost.append(f"{order} ended as {outcome}")
        # To join a call that has already begun would miss the change that it was enqueued for.
        elif not any(call.succeeded and call.began >= order.asked_at for call in made):
            lost.append(f"{order} never ran to its end after it was enqueued")
        if order.delay and any(call.began < order.asked_at + order.delay for call in made):
            verdict.violations[EARLY].append(str(order))
    ids = [each.call_id for each in orders if each.call_id]
    verdict.figures["Calls enqueued"] += len(ids)
    verdict.figures["Calls that joined one with their key"] += len(ids) - len(set(ids))


def _check_waiting(orders: Sequence[Order], lives: list[Life], verdict: Verdict) -> None:
    """A call has certainly waited from when its enqueue returned until it was first claimed."""
    claims = sorted((each for life in lives for each in life.claims), reverse=True)
    begun = {call_id: at for at, call_id in claims}
    waits: dict[str, dict[str, tuple[int, int]]] = defaultdict(dict)
    for order in sorted(orders, key=lambda each: each.confirmed_at):
        if order.task == KEYED and order.call_id in begun:
            waits[order.tenant].setdefault(
                order.call_id, (order.confirmed_at, begun[order.call_id])
            )
    for key, spans in waits.items():
        verdict.violations[KEY_WAITING] += [f"{key} at {at}" for at in crowded(spans.values(), 1)]


def _check_limits(lives: list[Life], verdict: Verdict) -> None:
    spans: dict[tuple[str, str, int], list[tuple[int, int]]] = defaultdict(list)
    for life in lives:
        for call in life.calls:
            for bucket in _buckets(call):
                spans[bucket].append((call.began, live_until(call, life)))
    for (count, scope, limit), found in spans.items():
        verdict.violations[count] += [f"{scope} at {at}" for at in crowded(found, limit)]


def _buckets(call: Call) -> Iterator[tuple[str, str, int]]:
    """What a running call counts against, each with the count that fails, and its limit."""
    if call.receptor == KEYED:
        yield KEY_RUNNING, call.lane, 1
    if call.receptor in POOLED:
        yield LIMITS, "the pool", POOL_LIMIT
    if call.receptor == "export":
        yield LIMITS, f"export for {call.lane}", TENANT_LIMIT


def _check_rate(lives: list[Life], verdict: Verdict) -> None:
    """A rate counts admissions, and each lies between the start of its claim and its call.

    A process may freeze in that span, so the rate is passed if a period holds too many whole spans.
    """
    # For each span, the instants at which a period that holds all of it may end.
    ends = [
        (call.began, call.admitted_at + RATE_PERIOD)
        for life in lives
        for call in life.calls
        if call.receptor in METERED
    ]
    verdict.violations[RATES] += [f"the period up to {at}" for at in crowded(ends, RATE)]
