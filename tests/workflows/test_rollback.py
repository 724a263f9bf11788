"""A rolling deploy and then a rollback, over sleeping runs. Each order is shipped once."""

from collections import defaultdict
from datetime import timedelta

import pytest

from rhythms import Conflict, Workflow
from rhythms.app.check import check

OLD = "reserve wait ship"
NEW = "reserve wait fraud ship_v2 wait2 survey"


@pytest.fixture
def database(any_database):
    return any_database


@pytest.fixture
def done():
    return defaultdict(list)


def in_yaml(names, note):
    steps = [
        {"name": name, "sleep": "1d"}
        if name.startswith("wait")
        else {"name": name, "call": {"function": note, "args": ["{{ signal.key }}", name]}}
        for name in names.split()
    ]
    return lambda engine: engine.include(Workflow(name="order", on="ordered", steps=steps))


def in_python(names, note):
    def old(run, signal):
        run.using(name="reserve").step(note, signal.key, "reserve")
        run.sleep("1d")
        run.using(name="ship").step(note, signal.key, "ship")

    def new(run, signal):
        run.using(name="reserve").step(note, signal.key, "reserve")
        run.sleep("1d")
        run.using(name="fraud").step(note, signal.key, "fraud")
        run.using(name="ship_v2").step(note, signal.key, "ship_v2")
        run.sleep("1d")
        run.using(name="survey").step(note, signal.key, "survey")

    return lambda engine: engine.workflow(name="order", on="ordered")(old if names == OLD else new)


@pytest.fixture(params=[in_yaml, in_python])
def replica(request, make_engine, done):
    def note(order, step):
        done[order].append(step)

    def make(names):
        engine = make_engine()
        request.param(names, note)(engine)
        return engine

    return make


def states(engine):
    return {each.key: each.state for each in engine.deliveries.list(receptor="order")}


@pytest.fixture
def rolled_back(replica, clock, done):
    """The old code again, with "early" shipped by the new code and "late" not yet shipped."""
    old = replica(OLD)
    old.emit("ordered", key="early")
    old.run_until_idle()
    new = replica(NEW)
    assert check(new).warnings == ()
    new.run_until_idle()
    clock.advance("1d")
    # The old replica is the first to look, and must leave the run to the new one.
    old.run_until_idle()
    assert done == {"early": ["reserve"]}
    old.close()
    new.emit("ordered", key="late")
    new.run_until_idle()

    back = replica(OLD)
    [early] = [each for each in new.deliveries.list(receptor="order") if each.key == "early"]
    [warning] = check(back).warnings
    assert f'run {early.id} of "order" would be held' in str(warning)
    new.close()
    clock.advance("1d")
    back.run_until_idle()
    assert states(back) == {"early": "held", "late": "succeeded"}
    with pytest.raises(Conflict, match="goes on when its code returns"):
        back.deliveries.retry(early.id)
    return back


def test_a_held_run_goes_on_when_the_new_code_returns(rolled_back, replica, done):
    rolled_back.close()
    again = replica(NEW)
    again.run_until_idle()
    assert states(again) == {"early": "succeeded", "late": "succeeded"}
    assert done == {"early": ["reserve", "fraud", "ship_v2", "survey"], "late": ["reserve", "ship"]}


def test_a_restart_of_the_old_code_ships_nothing_again(rolled_back, replica, done):
    rolled_back.close()
    again = replica(OLD)
    again.run_until_idle()
    assert (states(again)["early"], done["early"]) == ("held", ["reserve", "fraud", "ship_v2"])


def test_a_yaml_run_that_sleeps_in_its_last_step_is_not_shipped_again(make_engine, clock):
    done = []

    def deploy(names):
        engine = make_engine()
        in_yaml(names, lambda order, step: done.append(step))(engine)
        return engine

    new = deploy("reserve wait fraud ship_v2 wait2")
    new.emit("ordered", key="early")
    new.run_until(clock.now() + timedelta(hours=36))
    new.close()
    back = deploy(OLD)
    [warning] = check(back).warnings
    assert 'would pass over the new step "ship"' in str(warning)
    back.run_until(clock.now() + timedelta(days=1))
    assert (states(back), done) == ({"early": "succeeded"}, ["reserve", "fraud", "ship_v2"])
