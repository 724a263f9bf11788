"""A short chaos run on each database, and proof that its checker can fail."""

import subprocess
import sys
from collections import Counter

import pytest

from chaos import checker
from chaos.fleet import ROOT
from chaos.ledger import Call, Freeze, Life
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
        ("lose-ticks", checker.TICKS_LOST),
        ("double-signals", checker.SIGNALS_DOUBLED),
        ("lose-deliveries", checker.DELIVERIES_LOST),
        ("overlap", checker.OVERLAPS),
        ("wedge --standstill 1", checker.STANDSTILLS),
    ],
)
def test_the_checker_catches_an_engine_that_is_broken(sabotage, count):
    options = "--database sqlite --ticks 300 --seconds 1 --replicas 1 --seed 1 --no-faults"
    command = [sys.executable, "-m", "chaos", *options.split(), "--sabotage", *sabotage.split()]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    zeros = {name for name in checker.VIOLATIONS if f"| **{name}** | **0** |" in run.stdout}
    assert (run.returncode, set(checker.VIOLATIONS) - zeros) == (1, {count}), run.stderr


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
    assert judged(effects=0) == judged(effects=2) == {checker.EFFECTS}
    assert judged(Life([call("once", 2, 3)], [], None)) == {checker.REPEATED_ONCE}
    assert judged(Life([call("queue", 0, 3)], [], None)) == {checker.EARLY}


@pytest.mark.parametrize(
    ("ticks", "superseded", "counts"),
    [
        ((1, 2), "a", set()),
        ((1, 2), "b", {checker.DELIVERIES_LOST}),
        # A tick's two signals may supersede each other, which loses nothing unless both go.
        ((1, 1), "a", {checker.SIGNALS_DOUBLED}),
        ((1, 1), "b", {checker.SIGNALS_DOUBLED}),
        ((1, 1), "ab", {checker.SIGNALS_DOUBLED, checker.DELIVERIES_LOST}),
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


@pytest.mark.parametrize(("seconds", "counts"), [(2, {checker.OVERLAPS}), (24, set())])
def test_only_a_freeze_that_may_cost_the_lease_excuses_an_overlap(seconds, counts):
    freeze = Freeze(20 * SECOND, (20 + seconds) * SECOND)
    assert judged(Life([call("queue", 2, 50)], [freeze], None)) == counts


@pytest.mark.parametrize(
    ("began", "unhealthy_at", "counts"),
    [
        (60, [], set()),
        (62, [], {checker.STANDSTILLS}),
        (62, [40], set()),
        (110, [40], {checker.STANDSTILLS}),
        (None, [], {checker.STANDSTILLS, checker.DELIVERIES_LOST}),
        (None, [40, 80], {checker.DELIVERIES_LOST}),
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


def test_the_checker_imports_nothing_of_the_engine():
    code = "import sys, chaos.checker; sys.exit('rhythms' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0
