"""A short chaos run on each database, and proof that its checker can fail."""

import subprocess
import sys
from collections import Counter

import pytest

from chaos import checker
from chaos import verdict as counted
from chaos.fleet import ROOT
from chaos.ledger import Call, Freeze, Life
from chaos.orders import RATE, RATE_PERIOD, Order
from chaos.task_checker import Outcome, check_tasks
from chaos.trial import Settings, run_trial
from chaos.workload import LISTENERS, SECOND, Beat, Workload
from tests.support.postgres import find_program

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it limits others' file sizes")


def found(verdict):
    return {name: violations[:5] for name, violations in verdict.violations.items() if violations}


@pytest.mark.parametrize(
    ("database", "faults"),
    [
        ("sqlite", {"Spells in which the file cannot grow"}),
        ("postgres", {"Restarts of PostgreSQL", "Failovers"}),
    ],
)
def test_nothing_is_lost_or_doubled_under_faults(database, faults, tmp_path):
    if database == "postgres" and not find_program("initdb"):
        pytest.skip("PostgreSQL is not installed")
    verdict = run_trial(database, Settings(ticks=1_500, seconds=5, replicas=4, seed=1), tmp_path)
    assert found(verdict) == {}
    assert verdict.figures["Runs that slept"] > 0
    assert verdict.figures["Calls that joined one with their key"] > 0
    assert verdict.figures["Children"] > 0
    assert verdict.figures["Replicas that poison killed"] > 1
    everywhere = {
        "`kill -9`",
        "SIGTERM",
        "SIGSTOP for up to 2 s",
        "Spells with no file descriptors",
    }
    assert everywhere | faults <= set(verdict.faults)


@pytest.mark.parametrize(
    ("sabotage", "count"),
    [
        ("lose-ticks", counted.TICKS_LOST),
        ("double-signals", counted.SIGNALS_DOUBLED),
        ("lose-deliveries", counted.DELIVERIES_LOST),
        ("overlap", counted.OVERLAPS),
        ("wedge --standstill 1", counted.STANDSTILLS),
        ("lose-calls", counted.CALLS_LOST),
        ("overlap-keys", counted.KEY_RUNNING),
        ("never-join", counted.KEY_WAITING),
        ("pass-limits", counted.LIMITS),
        ("pass-rates", counted.RATES),
        ("repeat-steps", counted.STEPS_REPEATED),
        ("lose-wakes --standstill 10", counted.WAKES_LOST),
        ("double-children", counted.CHILDREN_DOUBLED),
    ],
)
def test_the_checker_catches_an_engine_that_is_broken(sabotage, count):
    options = "--database sqlite --ticks 300 --seconds 1 --replicas 1 --seed 1 --no-faults"
    command = [sys.executable, "-m", "chaos", *options.split(), "--sabotage", *sabotage.split()]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    zeros = {name for name in counted.VIOLATIONS if f"| **{name}** | **0** |" in run.stdout}
    assert (run.returncode, set(counted.VIOLATIONS) - zeros) == (1, {count}), run.stderr


def judged(*lives, effects=1):
    """The counts that fail when one tick reaches all its receptors well, and `lives` also ran."""
    workload = Workload(0, SECOND, [Beat("lane.0", "lane", "all", SECOND, SECOND, 1)], [])
    history = [checker.Record("lane.0", "lane", "id", SECOND, SECOND, 0, SECOND)]
    calls = [call(each.name, 40, 41) for each in LISTENERS if "lane" in each.signals]
    lives = [Life(calls, [], None), *lives]
    evidence = checker.Evidence(workload, history, {}, lives, Counter(id=effects))
    return set(found(checker.check(evidence)))


def call(receptor, began, ended):
    return Call(receptor, "id", "lane.0", SECOND, began * SECOND, ended * SECOND, True)


def test_the_checker_catches_the_lesser_faults_too():
    assert judged() == set()
    assert judged(effects=0) == judged(effects=2) == {counted.EFFECTS}
    assert judged(Life([call("once", 2, 3)], [], None)) == {counted.REPEATED_ONCE}
    assert judged(Life([call("queue", 0, 3)], [], None)) == {counted.EARLY}


@pytest.mark.parametrize(
    ("ticks", "superseded", "counts"),
    [
        ((1, 2), "a", set()),
        ((1, 2), "b", {counted.DELIVERIES_LOST}),
        # A tick's two signals may supersede each other, which loses nothing unless both go.
        ((1, 1), "a", {counted.SIGNALS_DOUBLED}),
        ((1, 1), "b", {counted.SIGNALS_DOUBLED}),
        ((1, 1), "ab", {counted.SIGNALS_DOUBLED, counted.DELIVERIES_LOST}),
    ],
)
def test_a_delivery_may_be_superseded_only_by_one_that_stands(ticks, superseded, counts):
    beat = Beat("long.0", "long", "all", SECOND, SECOND, max(ticks))
    signals = {name: tick * SECOND for name, tick in zip("ab", ticks, strict=True)}
    history = [checker.Record("long.0", "long", id_, at, at, 0, at) for id_, at in signals.items()]
    endings = {("marathon", id_): checker.Ending("superseded", "") for id_ in superseded}
    calls = [
        Call("marathon", id_, "long.0", at, at, at, True)
        for id_, at in signals.items()
        if id_ not in superseded
    ]
    workload, lives = Workload(0, SECOND, [beat], []), [Life(calls, [], None)]
    evidence = checker.Evidence(workload, history, endings, lives, Counter())
    assert set(found(checker.check(evidence))) == counts


@pytest.mark.parametrize(("seconds", "counts"), [(2, {counted.OVERLAPS}), (24, set())])
def test_only_a_freeze_that_may_cost_the_lease_excuses_an_overlap(seconds, counts):
    freeze = Freeze(20 * SECOND, (20 + seconds) * SECOND)
    assert judged(Life([call("queue", 2, 50)], [freeze], None)) == counts


@pytest.mark.parametrize(
    ("began", "unhealthy_at", "counts"),
    [
        (60, [], set()),
        (62, [], {counted.STANDSTILLS}),
        (62, [40], set()),
        (110, [40], {counted.STANDSTILLS}),
        (None, [], {counted.STANDSTILLS, counted.DELIVERIES_LOST}),
        (None, [40, 80], {counted.DELIVERIES_LOST}),
    ],
)
def test_due_work_may_stand_still_for_a_minute_only_if_health_says_so(began, unhealthy_at, counts):
    workload = Workload(0, SECOND, [Beat("lane.0", "long", "all", SECOND, SECOND, 1)], [])
    history = [checker.Record("lane.0", "long", "id", SECOND, SECOND, 0, SECOND)]
    endings = {} if began else {("marathon", "id"): checker.Ending("waiting", "")}
    calls = [call("marathon", began, began)] if began else []
    lives = [Life(calls, [], None, [at * SECOND for at in unhealthy_at])]
    evidence = checker.Evidence(workload, history, endings, lives, Counter(), 120 * SECOND)
    assert set(found(checker.check(evidence))) == counts


@pytest.mark.parametrize(("welcomed", "counts"), [(40, set()), (65, {counted.STANDSTILLS})])
def test_a_workflow_that_takes_its_first_step_is_not_standing_still(welcomed, counts):
    workload = Workload(0, SECOND, [Beat("lane.0", "joined", "all", SECOND, SECOND, 1)], [])
    history = [checker.Record("lane.0", "joined", "id", SECOND, SECOND, 0, SECOND)]
    calls = [
        call("transactional", 2, 3),
        call("welcome", welcomed, welcomed),
        call("onboarding", 70, 71),
    ]
    lives = [Life(calls, [], None)]
    evidence = checker.Evidence(workload, history, {}, lives, Counter(id=1), 120 * SECOND)
    assert set(found(checker.check(evidence))) == counts


def judged_tasks(orders, outcomes, calls, claims=()):
    verdict = counted.Verdict()
    check_tasks(orders, outcomes, [Life(calls, [], None, claims=claims)], verdict)
    return set(found(verdict))


@pytest.mark.parametrize(
    ("began", "delay", "result", "counts"),
    [
        (11, 0, "big:0", set()),
        (11, 0, "big:1", {counted.CALLS_LOST}),
        (9, 0, "big:0", {counted.CALLS_LOST}),
        (11, 5, "big:0", {counted.EARLY}),
    ],
)
def test_a_call_must_run_after_its_enqueue_and_give_its_own_result(began, delay, result, counts):
    order = Order("sync", 0, "big", 0, delay, asked_at=10, confirmed_at=11, call_id="id")
    calls = [Call("sync", "id", "big", 0, began, 20, True)]
    assert judged_tasks([order], {"id": Outcome("succeeded", result)}, calls) == counts


@pytest.mark.parametrize(
    ("admitted", "began", "counts"),
    [
        (RATE_PERIOD - 1, RATE_PERIOD - 1, {counted.RATES}),
        (RATE_PERIOD, RATE_PERIOD, set()),
        # It was admitted a period before the others, and its process was slow to call it.
        (-RATE_PERIOD, 1, set()),
    ],
)
def test_a_rate_is_passed_by_one_admission_too_many_in_a_period(admitted, began, counts):
    calls = [
        Call("charge", str(n), "big", 0, SECOND + called, admitted_at=SECOND + claimed)
        for n, (claimed, called) in enumerate([*[(0, 0)] * RATE, (admitted, began)])
    ]
    assert judged_tasks([], {}, calls) == counts


@pytest.mark.parametrize(("admitted", "counts"), [(15, set()), (25, {counted.KEY_WAITING})])
def test_a_call_stops_waiting_when_it_is_first_claimed_however_late_it_is_called(admitted, counts):
    orders = [Order("sync", 0, "big", 0, confirmed_at=at, call_id=str(at)) for at in (10, 20)]
    calls = [
        Call("sync", "10", "big", 0, 30, 31, True, 30),
        Call("sync", "20", "big", 0, 40, 41, True, 40),
    ]
    claims = [(admitted, "10"), (30, "10"), (40, "20")]
    outcomes = {each.signal_id: Outcome("succeeded", "big:0") for each in calls}
    assert judged_tasks(orders, outcomes, calls, claims) == counts


def test_the_checker_imports_nothing_of_the_engine():
    code = "import sys, chaos.checker, chaos.workflow_checker; sys.exit('rhythms' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0
