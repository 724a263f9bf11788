"""The verdict on Python workflows: steps, wakes and children. It imports nothing of the engine."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from chaos.ledger import Life, live_until
from chaos.orders import CHILD, FULFIL, PARCELS, STEP, STEP_ENDED, Order, receipt
from chaos.task_checker import Outcome
from chaos.verdict import CALLS_LOST, CHILDREN_DOUBLED, STEPS_REPEATED, WAKES_LOST, Verdict


def check_workflows(
    orders: Sequence[Order], outcomes: Mapping[str, Outcome], lives: list[Life], verdict: Verdict
) -> None:
    """`outcomes` has, by id, the confirmed calls that the engine knows of."""
    violations = verdict.violations
    # By run and step, when `run.step` first returned, which it may do only after the commit.
    finished: dict[tuple[str, str], int] = {}
    # The ids under which each child ran.
    children: dict[str, set[str]] = defaultdict(set)
    steps = []
    for life in lives:
        for call in life.calls:
            key = call.signal_id, call.lane
            if call.receptor == STEP_ENDED:
                finished[key] = min(call.began, finished.get(key, call.began))
            elif call.receptor == CHILD:
                children[call.lane].add(call.signal_id)
            elif call.receptor == STEP:
                steps.append((call, life))

    # A process that has lost its lease may, as it thaws, begin the step that it was about to.
    violations[STEPS_REPEATED] += [
        str(call)
        for call, life in steps
        if finished.get((call.signal_id, call.lane), call.began)
        < call.began
        < live_until(call, life)
    ]
    violations[CHILDREN_DOUBLED] += [
        f"{child} ran as {sorted(ids)}" for child, ids in children.items() if len(ids) > 1
    ]
    verdict.figures["Children"] += len(children)

    done = {(call.signal_id, call.lane) for call, _ in steps if call.succeeded}
    for order in (each for each in orders if each.task == FULFIL):
        verdict.figures["Runs that waited and joined"] += 1
        run, outcome = order.call_id or "", outcomes.get(order.call_id or "")
        its_children = {f"{run}/post", *(f"{run}/pack/{parcel}" for parcel in range(PARCELS))}
        if outcome is not None and outcome.state == "sleeping":
            violations[WAKES_LOST].append(f"{order} is still asleep")
        elif outcome is None or outcome.result != receipt(order.number, order.tenant):
            violations[CALLS_LOST].append(f"{order} ended as {outcome}")
        elif not (done >= {(run, "reserve"), (run, "ship")} and children.keys() >= its_children):
            violations[CALLS_LOST].append(f"{order} left out a step or a child")
