import json
import logging
import os
import signal
import subprocess
import sys
import textwrap
from functools import partial

import pytest

from rhythms import Engine, InvalidInput, Rate
from rhythms.integrations.testing import isolated
from tests.actions.lifeline import Lifeline
from tests.engine.executors import jobs
from tests.support.waiting import wait_until


@pytest.fixture
def database(sqlite_url):
    """Children behave the same on either database."""
    return sqlite_url


def deliver(engine, name="go", **payload):
    engine.emit(name, payload)
    engine.run_until_idle()
    return engine.deliveries.list()[0]


@pytest.mark.parametrize("function", [jobs.describe, jobs.describe_async])
def test_a_child_sees_its_attempt_inside_the_middleware(engine, function):
    engine.around(jobs.with_tenant)
    engine.on("go", name="report", executor="process")(function)
    first = deliver(engine, tenant="acme")
    child, *seen = json.loads(first.output)
    assert child != os.getpid()
    assert seen == ["report", 1, first.id, "acme"]
    second = deliver(engine)
    assert json.loads(second.output) == [child, "report", 1, second.id, None]
    engine.stop()
    with pytest.raises(ProcessLookupError):
        os.kill(child, 0)


def test_what_a_child_raises_means_what_it_would_on_a_thread(make_engine):
    def endings(**options):
        engine = make_engine(deployment=options.get("executor", "thread"))
        engine.on("go", retries=1, backoff="1d", **options)(jobs.misbehave)
        hows = ["snooze", "retry", "give up", "odd init", "no pickle", "exit"]
        return engine, [deliver(engine, how=how) for how in hows]

    (engine, in_child), (_, on_thread) = endings(executor="process"), endings()
    assert [(d.state, d.error) for d in in_child] == [(d.state, d.error) for d in on_thread]
    assert [d.state for d in in_child[:3]] == ["sleeping", "retrying", "failed"]
    assert [d.due_at for d in in_child[:2]] == [d.due_at for d in on_thread[:2]]
    (failure,) = engine.deliveries.journal(in_child[3].id)
    assert 'raise Declined("visa", code=51)' in failure.detail["traceback"]


def test_a_child_that_dies_fails_that_attempt_alone_and_is_replaced(engine):
    engine.on("go", executor="process")(jobs.misbehave)
    assert "its process was killed by signal 9" in deliver(engine, how="die").error
    child = int(deliver(engine, how="well").output)
    os.kill(child, signal.SIGKILL)
    os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
    assert deliver(engine, how="well").state == "succeeded"


def test_a_child_logs_and_emits_as_the_engine_would(engine, database, received, caplog):
    engine.on("go", executor="process")(jobs.misbehave)
    caplog.set_level(logging.INFO, "jobs")
    deliver(engine, how="log")
    assert [(r.message, r.table) for r in caplog.records if r.name == "jobs"] == [
        ("3 rows", "users")
    ]
    deliver(engine, how="emit", database=database)
    assert [each.depth for each in received if each.name == "from.child"] == [1]


def test_a_child_cannot_write_to_a_database_in_memory(make_engine):
    engine = make_engine(database=":memory:")
    engine.on("go", executor="process")(jobs.misbehave)
    assert (
        "cannot write to a database in memory"
        in deliver(engine, how="emit", database=":memory:").error
    )


def test_under_the_test_fixtures_it_runs_in_this_process(engine, clock):
    engine.on("go", executor="process")(jobs.misbehave)
    with isolated(engine, clock):
        assert deliver(engine, how="well").output == str(os.getpid())


def test_a_timeout_kills_the_child_and_what_it_started(engine, tmp_path):
    engine.on("go", executor="process", timeout="200ms")(jobs.hang)
    with Lifeline(tmp_path) as lifeline:
        assert "past its timeout" in deliver(engine, hold=lifeline.hold).error
        lifeline.wait_until_held()
        assert lifeline.all_ended()


def test_progress_is_stored_and_a_cancellation_kills_the_child(make_engine, tmp_path):
    engine = make_engine(clock=None)
    engine.on("go", executor="process")(jobs.hang)
    engine.start()
    with Lifeline(tmp_path) as lifeline:
        engine.emit("go", {"hold": lifeline.hold})
        lifeline.wait_until_held()
        wait_until(lambda: any("[1, 2]" in line for line in engine.export()))
        (running,) = engine.deliveries.list()
        engine.deliveries.cancel(running.id)
        assert lifeline.all_ended()
    wait_until(lambda: engine.deliveries.get(running.id).state == "cancelled")


def test_receptors_share_the_children_and_waiting_spends_no_timeout(make_engine):
    engine = make_engine(clock=None)
    for name in "abcdef":
        engine.on("go", name=name, executor="process", timeout="900ms")(jobs.nap)
    engine.start(processes=1)
    engine.emit("go")
    wait_until(lambda: all(d.ended_at for d in engine.deliveries.list()))
    assert len({(d.state, d.output) for d in engine.deliveries.list()}) == 1
    assert len(engine.deliveries.list("succeeded")) == 6


def test_a_decorator_above_ours_is_left_out_as_on_a_thread(engine):
    engine.on("go", executor="process")(jobs.undecorated)
    assert deliver(engine).output == "inner"


def test_what_a_child_could_not_import_is_refused_when_declared(engine):
    def nested(signal):
        yield

    for function in (lambda signal: None, nested, partial(jobs.nap), [].append):
        with pytest.raises(InvalidInput, match="a child process could not import"):
            engine.on("go", name="job", executor="process")(function)
    with pytest.raises(InvalidInput, match="cannot share the engine's transaction"):
        engine.on("go", executor="process", transactional=True)(jobs.nap)
    with pytest.raises(InvalidInput, match='must be "process"'):
        engine.on("go", executor="processes")(jobs.nap)
    engine.on("go", executor="process")(jobs.nap)
    with pytest.raises(InvalidInput, match=r"could not import .*nested"):
        engine.around(nested)


def test_a_call_step_runs_a_module_of_the_folder_in_a_child(tmp_path, clock):
    (tmp_path / "chores.py").write_text(
        "import time\nfrom tests.engine.executors.jobs import double, not_json\n"
        "def hang():\n    time.sleep(60)\n"
    )
    (tmp_path / "workflows").mkdir()
    for name, more in {"double": ", with: {number: 4}", "not_json": "", "hang": ""}.items():
        call = f"{{function: 'chores:{name}', executor: process{more}}}"
        (tmp_path / "workflows" / f"{name}.yaml").write_text(
            f"name: {name}\non: {name}\nsteps: [{{name: it, timeout: 200ms, call: {call}}}]\n"
        )
    engine = Engine.from_deployment(tmp_path, f"sqlite:///{tmp_path}/steps.db", clock, name="steps")
    try:
        output = json.loads(deliver(engine, "double").output)
        assert output["doubled"] == 8
        assert output["process"] != os.getpid()
        assert "JSON cannot hold the float" in deliver(engine, "not_json").error
        assert "timed out" in deliver(engine, "hang").error
    finally:
        engine.close()
    assert "chores" not in sys.modules


@pytest.fixture
def program(tmp_path):
    """Runs a script in a process group of its own, as a terminal would."""
    started = []

    def start(body):
        head = "import os, sys, time\nfrom rhythms import Engine\nengine = Engine()\n"
        (tmp_path / "app.py").write_text(head + textwrap.dedent(body))
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        started.append(
            subprocess.Popen(
                [sys.executable, "-u", "app.py"], cwd=tmp_path, process_group=0, **pipes
            )
        )
        return started[-1]

    yield start
    for each in started:
        each.kill()
        each.wait()
        each.stdout.close()


def test_ctrl_c_lets_a_script_s_child_finish(program, make_engine, tmp_path):
    engine = make_engine(clock=None)
    running = program("""
        @engine.on("go", executor="process")
        def job(signal):
            print("begun", flush=True)
            while not os.path.exists("finish"):
                time.sleep(0.01)
            engine.emit("done")

        if __name__ == "__main__":
            engine.emit("go")
            engine.run()
    """)
    assert running.stdout.readline() == "begun\n"
    os.killpg(running.pid, signal.SIGINT)
    wait_until(lambda: any(each.stopping for each in engine.workers()))
    (tmp_path / "finish").touch()
    assert running.wait(20) == 0
    assert [d.state for d in engine.deliveries.list()] == ["succeeded"]
    assert len(engine.signals.list("done")) == 1


def test_a_child_that_holds_the_interpreter_lock_dies_with_a_killed_engine(program):
    running = program("""
        @engine.on("go", executor="process")
        def job(signal):
            print("begun", flush=True)
            sum(range(3_000_000_000))
            print("survived", flush=True)

        if __name__ == "__main__":
            engine.emit("go")
            engine.run()
    """)
    assert running.stdout.readline() == "begun\n"
    running.kill()
    # The output ends only when the child, which shares it, has gone.
    assert running.communicate(timeout=10)[0] == ""


def test_a_script_with_no_guard_starts_no_second_engine(program, engine):
    running = program("""
        @engine.on("go", executor="process")
        def job(signal): ...

        engine.emit("go", key="once")
        engine.run_until_idle()
    """)
    assert running.wait(20) == 0
    (failed,) = engine.deliveries.list("failed")
    assert 'start it under if __name__ == "__main__":' in failed.error


def test_a_receptor_can_leave_a_multiprocessing_pool_under_run(program):
    running = program("""
        import multiprocessing

        @engine.on("go")
        def job(signal):
            with multiprocessing.get_context("fork").Pool(2) as pool:
                pool.apply_async(time.sleep, [30])
                pool.apply(abs, [1])
            engine.stop()

        engine.emit("go")
        engine.run()
    """)
    assert running.wait(20) == 0


def test_work_that_waits_for_a_child_spends_its_rate_once(engine, clock, tmp_path):
    engine.on("hold", name="hold", executor="process")(jobs.wait_for_file)
    engine.on("go", name="call", executor="process", rate=Rate(1, "1h"))(jobs.nap)
    engine.start(processes=1)
    engine.emit("hold", {"path": str(tmp_path / "done")})
    wait_until((tmp_path / "done.wanted").exists)
    engine.emit("go")
    wait_until(lambda: engine.deliveries.count()["running"] == 2)
    clock.advance("5s")
    (tmp_path / "done").touch()
    wait_until(lambda: len(engine.deliveries.list("succeeded")) == 2)
