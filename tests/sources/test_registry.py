import pytest

from rhythms import InvalidInput
from rhythms.sources import Registry
from tests.sources.samples import armed, bundle, problems, scanned
from tests.support.waiting import wait_until


@pytest.fixture
def boot(make_engine):
    def boot():
        engine, registry = make_engine(), Registry()
        engine.add_source(registry)
        return engine, registry

    return boot


def test_deadlines_follow_what_is_registered(boot):
    engine, registry = boot()
    registry.register(bundle(a=1, b=2))
    registry.register(bundle("ci/other", c=3))
    assert scanned(engine) == {"a": 1, "b": 2, "c": 3}
    assert list(registry.register(bundle(a="soon"))) == ["a"]
    assert scanned(engine) == {"a": 1, "c": 3}
    assert 'ci: the claim "a"' in problems(engine)
    registry.deregister("ci")
    assert (scanned(engine), problems(engine)) == ({"c": 3}, "")
    registry.register(bundle(a=7))
    assert scanned(engine) == {"a": 7, "c": 3}


def test_a_restart_cancels_only_what_is_deregistered(boot):
    engine, registry = boot()
    for run_id in ("r1", "r2", "r3"):
        registry.register(bundle(a=1), run_id)
    engine.run_until_idle()
    engine, registry = boot()
    registry.register(bundle(a=2), "r1")
    registry.deregister("ci", "r2")
    assert scanned(engine, "run_id") == {"r1": 2, "r3": 1}
    registry.deregister("ci")
    assert scanned(engine) == {}


def test_an_old_deregistration_leaves_another_process_alone(boot, clock):
    (one, first), (two, second) = boot(), boot()
    first.deregister("ci")
    one.run_until_idle()
    second.register(bundle(a=1))
    two.run_until_idle()
    clock.advance("1m")
    assert scanned(one) == {"a": 1}


def test_a_running_engine_follows_at_once(boot):
    engine, registry = boot()
    with engine:
        registry.register(bundle(a=1))
        wait_until(lambda: armed(engine) == {"a": 1})
        registry.deregister("ci")
        wait_until(lambda: armed(engine) == {})


def test_what_is_no_bundle_is_refused():
    with pytest.raises(InvalidInput, match='"claims" must be a list'):
        Registry().register({"source": "ci"})
