from datetime import timedelta

import pytest

from rhythms.actions.process import Ending
from rhythms.model.deadline import Deadline


@pytest.fixture
def evaluated():
    return []


def nudge(bench, evaluated, fault=None):
    def runner(process):
        evaluated.append(process.argv[-1])
        return Ending(fault)

    bench.declare({"name": "evaluate", "flow": {"runner": runner}}, on="claim.expired")


def expire(bench, run_id, claims, minutes=1):
    at = bench.clock.now() + timedelta(minutes=minutes)
    bench.engine.deadlines.arm_many(
        [
            Deadline(f"{run_id}:{minutes}:{claim}", at, "claim.expired", {"run_id": run_id})
            for claim in range(claims)
        ]
    )


def test_flow_gets_the_run_id_as_one_argument_in_its_project(bench):
    (bench.folder / "project").mkdir()
    (bench.folder / "flow.sh").write_text('basename "$PWD"; printf "[%s]" "$@"')
    step = bench.do(
        flow={"command": "sh ../flow.sh", "cwd": "project"}, payload={"run_id": "a b;$c"}
    )
    assert step.output == "project\n[evaluate][a b;$c]"


def test_claims_of_one_run_that_expire_together_cause_one_evaluation(bench, evaluated):
    nudge(bench, evaluated)
    expire(bench, "run-1", 20)
    expire(bench, "run-2", 3)
    bench.wait("1h")
    assert sorted(evaluated) == ["run-1", "run-2"]
    assert len(bench.engine.deliveries.list(state="succeeded")) == 23


def test_a_claim_that_expires_later_causes_another(bench, evaluated):
    nudge(bench, evaluated)
    expire(bench, "run-1", 2)
    expire(bench, "run-1", 2, minutes=2)
    bench.wait("1h")
    assert evaluated == ["run-1", "run-1"]


def test_a_paused_run_is_tried_only_a_few_times_for_all_its_claims(bench, evaluated):
    nudge(bench, evaluated, "exited with status 1")
    expire(bench, "run-1", 10)
    bench.wait("1h")
    assert evaluated == ["run-1"] * 3
    assert len(bench.engine.deliveries.list(state="failed")) == 10


@pytest.mark.parametrize("run_id", ["--help", "-x", "", "a\nb"])
def test_a_run_id_is_never_read_as_an_option(bench, evaluated, run_id):
    step = bench.do(flow={"runner": evaluated.append}, payload={"run_id": run_id})
    assert (step.state, evaluated) == ("failed", [])
    assert "Flow was not run" in step.error
