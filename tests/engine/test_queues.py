import pytest

from rhythms import InvalidInput, Step, Workflow
from tests.support.waiting import wait_until


@pytest.fixture
def replica(make_engine):
    """Makes engines of one program. What each runs is noted in `replica.ran`."""

    def make(label):
        engine = make_engine()
        for queue in ("default", "gpu", "mail"):
            engine.on("go", name=f"{queue}_job", queue=queue)(
                lambda signal, queue=queue: make.ran.add((label, queue))
            )
        return engine

    make.ran = set()
    return make


def test_each_process_runs_only_its_queues_and_leaves_the_rest_waiting(replica, clock):
    web = replica("web")
    web.start(queues=["default", "mail"])
    web.emit("go")
    wait_until(lambda: len(web.deliveries.list("succeeded")) == 2)
    assert replica.ran == {("web", "default"), ("web", "mail")}
    assert {each.state for each in web.receptors.list()} == {"active"}
    assert [d.receptor for d in web.deliveries.list("waiting")] == ["gpu_job"]

    clock.advance("2m")
    problem = '"gpu_job" has had deliveries waiting for 2m, and no engine hosts its queue "gpu"'
    wait_until(lambda: web.health().problems == (problem,))

    replica("box").start(queues="gpu")
    wait_until(lambda: web.health().healthy and len(replica.ran) == 3)
    assert ("box", "gpu") in replica.ran


def test_an_unknown_queue_is_refused_with_the_known_ones(replica):
    engine = replica("web")
    with pytest.raises(
        InvalidInput, match='"gpus"; the queues are default, gpu, mail; did you mean "gpu"'
    ):
        engine.start(queues=["mail", "gpus"])
    with pytest.raises(InvalidInput, match="queues is empty"):
        engine.start(queues=[])
    with pytest.raises(InvalidInput, match="has no comma"):
        engine.on("go", name="both", queue="gpu,mail")(print)
    assert not engine.running
    assert engine.workers() == []


def test_a_workflow_waits_for_a_host_of_its_queue(replica):
    def start(queue):
        engine = replica(queue)
        steps = [Step(name="it", call=lambda: queue)]
        engine.include(Workflow(name="render", on="go", queue="gpu", steps=steps))
        engine.start(queues=[queue])
        return engine

    web = start("default")
    web.emit("go")
    wait_until(lambda: web.deliveries.list("succeeded"))
    start("gpu")
    (run,) = wait_until(lambda: web.deliveries.list("succeeded", receptor="render"))
    assert run.output == "gpu"
