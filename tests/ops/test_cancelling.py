"""What cancelling a deadline, or removing a rhythm, does to it and to its deliveries."""

import pytest

from rhythms import Deadline, Every, NotFound, Rhythm, Snooze, Workflow
from rhythms.sources import Bundles
from tests.sources.samples import Folder, bundle, day
from tests.support.sql import execute


@pytest.fixture
def database(any_database):
    return any_database


@pytest.fixture(params=["deadline", "rhythm"])
def call_off(request, engine):
    """Has "due" emitted on day 1, and gives the function that cancels or removes its emitter."""
    if request.param == "deadline":
        engine.deadlines.arm(Deadline("it", day(1), "due"))
        return lambda: engine.deadlines.cancel("it")
    engine.rhythms.put(Rhythm("it", Every("1d"), "due"))
    return lambda: engine.rhythms.remove("it")


def snooze(*_):
    raise Snooze("3d")


def states(engine):
    return [each.state for each in engine.deliveries.list()]


def test_a_deadline_that_has_fired_stays_fired(engine, database, received):
    engine.deadlines.arm(Deadline("it", day(1), "due"))
    engine.run_until(day(2))
    assert engine.deadlines.cancel("it") is False
    assert engine.deadlines.get("it").state == "fired"
    # Release 0.1.0 stored it so.
    execute(database, "UPDATE rhythms_deadlines SET cancelled = 1")
    assert engine.deadlines.get("it").state == "fired"

    engine.deadlines.arm(Deadline("it", day(1), "due"))
    engine.deadlines.arm(Deadline("it", day(3), "due"))
    assert engine.deadlines.cancel("it") is True
    engine.run_until(day(4))
    assert (engine.deadlines.get("it").state, len(received)) == ("cancelled", 1)


@pytest.mark.parametrize("kind", ["function", "step"])
def test_a_snoozed_delivery_is_cancelled(engine, call_off, kind):
    if kind == "function":
        engine.on("due")(snooze)
    else:
        steps = [{"name": "poll", "call": f"{__name__}:snooze"}]
        engine.include(Workflow(name="poll", on="due", steps=steps))
    engine.run_until(day(1.5))
    assert states(engine) == ["sleeping"]
    call_off()
    engine.run_until(day(9))
    assert states(engine) == ["cancelled"]


def test_a_workflow_that_is_asleep_goes_on(engine, call_off):
    engine.include(Workflow(name="nap", on="due", steps=[{"name": "wait", "sleep": "3d"}]))
    engine.run_until(day(1.5))
    assert states(engine) == ["sleeping"]
    call_off()
    engine.run_until(day(9))
    assert states(engine) == ["succeeded"]


def test_a_sources_deadline_stays_cancelled_until_its_data_moves(make_engine, tmp_path):
    folder, heard = Folder(tmp_path / "evidence"), []

    def run_until(number, **claims):
        folder.write("ci.json", bundle(**claims))
        engine = make_engine()
        engine.add_source(Bundles("evidence", folder))
        engine.on("claim.expired", name="note")(lambda signal: heard.append(signal.intended_at))
        engine.run_until(day(number))
        engine.stop()
        return engine

    engine = run_until(1, tests=2)
    [deadline] = engine.deadlines.list()
    assert engine.deadlines.cancel(deadline.key) is True
    engine = run_until(3, tests=2, lint=99)
    assert (engine.deadlines.get(deadline.key).state, heard) == ("cancelled", [])
    run_until(5, tests=4)
    assert heard == [day(4)]


def test_a_bundles_cancelled_deadline_is_forgotten_when_its_claim_goes(engine):
    [key] = engine.deadlines.arm_bundle(bundle(tests=2)).keys
    engine.deadlines.cancel(key)
    engine.deadlines.arm_bundle(bundle(tests=2))
    assert engine.deadlines.get(key).state == "cancelled"
    engine.deadlines.arm_bundle(bundle())
    with pytest.raises(NotFound):
        engine.deadlines.get(key)
    engine.deadlines.arm_bundle(bundle(tests=2))
    assert engine.deadlines.get(key).state == "pending"


def test_a_cancelled_deadline_stays_so_through_an_export(engine, make_engine):
    [key] = engine.deadlines.arm_bundle(bundle(tests=2)).keys
    engine.deadlines.cancel(key)
    restored = make_engine(database=":memory:")
    restored.restore(engine.export())
    restored.deadlines.arm_bundle(bundle(tests=2))
    assert restored.deadlines.get(key).state == "cancelled"
