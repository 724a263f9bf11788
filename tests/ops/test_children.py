"""A run's children start once, wake it once, and are cancelled and pruned with it."""

import threading
from contextlib import closing

import pytest

from rhythms import Snooze
from rhythms.ops.relay import relay
from rhythms.ops.rescue import rescue
from tests.support.bare_runs import Flow
from tests.support.sql import connect, execute

on_postgres = pytest.mark.parametrize("any_database", ["postgres"], indirect=True)
HOUR = 3_600_000_000


def declare_double(engine, **options):
    @engine.task(name="double", **options)
    def double(n: int) -> int:
        if n < 0:
            raise ValueError("negative")
        return 2 * n

    return double


@pytest.fixture
def double(engine):
    return declare_double(engine)


def fan_out(run, numbers=(1,), **options):
    outcomes = run.join(run.start("double", *({"n": n} for n in numbers), **options))
    return [each["result"] or each["state"] for each in outcomes]


def states(engine, receptor="double"):
    return [each.state for each in engine.deliveries.list(receptor=receptor)]


def test_a_join_of_many_wakes_its_parent_once(engine, double):
    flow = Flow(engine, fan_out)
    flow.run(numbers=list(range(300)))
    assert flow.results == [[str(2 * n) for n in range(300)]]
    assert flow.wakes <= 2
    assert len(engine.deliveries.list(receptor="double", limit=1000)) == 300


def test_a_failed_child_gives_its_error_and_traceback(engine, double):
    flow = Flow(engine, lambda run: run.join(run.start("double", {"n": -1})))
    flow.run()
    [[outcome]] = flow.results
    assert (outcome["state"], outcome["error"]) == ("failed", "ValueError: negative")
    assert "Traceback" in outcome["traceback"]


def test_a_transactional_child_wakes_its_parent(engine, clock):
    declare_double(engine, transactional=True)
    flow = Flow(engine, fan_out)
    flow.run(delay=HOUR)
    clock.advance("1h")
    engine.run_until_idle()
    assert flow.results == [["2"]]


def test_a_child_that_is_cancelled_or_dropped_wakes_its_parent(engine, clock):
    declare_double(engine, overlap="latest")
    flow = Flow(engine, fan_out)
    flow.run(numbers=[1, 2], delay=HOUR)
    flow.run(delay=2 * HOUR)
    engine.deliveries.cancel(engine.deliveries.list(receptor="double")[0].id)
    engine.run_until_idle()
    clock.advance("1h")
    engine.run_until_idle()
    assert flow.results == [["cancelled"], ["superseded", "4"]]


def test_a_child_that_fails_by_a_crash_wakes_its_parent(engine, database):
    declare_double(engine, at_most_once=True)
    flow = Flow(engine, fan_out)
    flow.run(delay=HOUR)
    execute(
        database,
        """UPDATE rhythms_deliveries SET state = 'running', due_at = NULL, worker_id = 0, lease = 1
        WHERE state = 'waiting'""",
    )
    assert rescue(engine._context.store, [])
    engine.run_until_idle()
    assert flow.results == [["failed"]]


def test_a_child_that_ends_before_its_parent_sleeps_wakes_it(engine, double):
    def end_the_child():
        engine.deliveries.cancel(engine.deliveries.list(receptor="double")[0].id)
        assert relay(engine._context.store, {"ended"})

    flow = Flow(engine, fan_out, before_sleep=end_the_child)
    flow.run(delay=HOUR)
    assert flow.results == [["cancelled"]]


def test_a_keyed_call_may_have_several_parents_and_is_cancelled_by_none(engine, double, clock):
    flow = Flow(engine, fan_out)
    call = double.using(key="k", delay="1h").enqueue(4)
    parents = [flow.run(key="k") for _ in range(3)]
    assert engine.deliveries.family(call.status().id).parents == tuple(parents)
    engine.deliveries.cancel(parents[0])
    clock.advance("1h")
    engine.run_until_idle()
    assert flow.results == [["8"], ["8"]]


def tree(run, depth):
    if not depth:
        return fan_out(run, delay=HOUR)
    return run.join(run.start("flow", {"depth": depth - 1}, {"depth": depth - 1}))


def test_cancelling_a_run_cancels_all_its_descendants_at_once(engine, double):
    engine.deliveries.cancel(Flow(engine, tree).run(depth=2))
    assert states(engine, "flow") + states(engine) == ["cancelled"] * 11


def test_a_run_that_is_cancelled_starts_no_child(engine, double):
    def start_late(run):
        engine.deliveries.cancel(run.attempt.delivery_id)
        run.start("double", {"n": 1})

    Flow(engine, start_late).run()
    assert (states(engine, "flow"), states(engine)) == (["cancelled"], [])


@on_postgres
def test_a_child_whose_receptor_is_locked_is_cancelled_later(engine, double, database):
    run = Flow(engine, fan_out).run(delay=HOUR)
    with closing(connect(database)) as connection:
        double.using(delay="1d").enqueue(1).cancel(connection=connection)
        engine.deliveries.cancel(run)
        engine.run_until_idle()
        assert states(engine) == ["waiting", "waiting"]
        connection.rollback()
    engine.run_until_idle()
    assert states(engine) == ["waiting", "cancelled"]


def test_only_children_can_be_joined(engine, double):
    stranger = double.enqueue(1)
    run = Flow(engine, lambda run: run.join([stranger.id])).run()
    assert "is not a child of this run" in engine.deliveries.get(run).error


def test_a_child_is_kept_until_its_parent_is_pruned(engine, double, clock, database):
    def join_late(run):
        ids = run.start("double", {"n": 1})
        run.wait_for("go")
        return run.join(ids)[0]["result"]

    def two_months():
        for _ in range(10):
            clock.advance("6d")
            engine.run_until_idle()

    flow = Flow(engine, join_late)
    flow.run()
    two_months()
    engine.emit("go")
    engine.run_until_idle()
    assert flow.results == ["2"]
    two_months()
    for table in [
        "deliveries",
        "children",
        "waits",
        "wait_shapes",
        "signal_keys",
        "takes",
        "outbox",
    ]:
        assert execute(database, f"SELECT * FROM rhythms_{table}") == []


def test_a_restart_lets_go_of_children_that_have_ended(engine, double):
    def loop(run):
        run.wait_for("go")
        fan_out(run)
        run.restart()

    run = Flow(engine, loop).run()
    engine.emit("go")
    engine.run_until_idle()
    assert (states(engine), engine.deliveries.family(run).children) == (["succeeded"], ())


def test_a_join_goes_on_after_an_export_and_import(make_engine, clock, tmp_path):
    source, target = make_engine(database=tmp_path / "source.db"), make_engine()
    declare_double(source)
    Flow(source, fan_out).run(numbers=[1, 2], delay=HOUR)
    target.restore(source.export())
    declare_double(target)
    moved = Flow(target, fan_out)
    clock.advance("1h")
    target.run_until_idle()
    assert moved.results == [["2", "4"]]


def test_a_call_that_is_nobody_s_child_posts_no_notice(engine, double, database):
    engine.run_until_idle()
    double.enqueue(1)
    engine.run_until_idle()
    assert execute(database, "SELECT * FROM rhythms_outbox") == []


def test_a_report_says_what_a_run_waits_for(engine, double, clock):
    def both(run):
        ids = run.start("double", {"n": 1}) + run.start("double", {"n": 2}, delay=HOUR)
        run.wait_for("go", {"n": 1}, "1m")
        run.join(ids)
        raise Snooze("1d")

    run = Flow(engine, both).run()
    waiting = engine.deliveries.family(run).waiting_for
    assert (waiting.pattern, waiting.match) == ("go", {"n": 1})
    assert waiting.until == engine.deliveries.get(run).due_at
    clock.advance("1m")
    engine.run_until_idle()
    family = engine.deliveries.family(run)
    assert [each.state for each in family.children] == ["succeeded", "waiting"]
    assert family.waiting_for.children == (family.children[1].id,)
    clock.advance("1h")
    engine.run_until_idle()
    assert engine.deliveries.family(run).waiting_for is None


@on_postgres
def test_replicas_that_race_lose_no_wake(make_engine):
    many, done = 40, threading.Semaphore(0)

    def order(run, n):
        fan_out(run, numbers=[1, 2])
        run.wait_for("paid", {"n": n})
        done.release()

    flows = []
    for _ in range(2):
        engine = make_engine(clock=None)
        declare_double(engine)
        flows.append(Flow(engine, order))
    for each in flows:
        each.engine.start()
    for n in range(many):
        flows[n % 2].enqueue(n=n)
        if n >= 3:
            flows[0].engine.emit("paid", {"n": n - 3})
    for n in range(many - 3, many):
        flows[1].engine.emit("paid", {"n": n})
    assert all(done.acquire(timeout=30) for _ in range(many))
    assert len(states(flows[0].engine)) == 2 * many
