import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from textwrap import dedent

import pytest

from rhythms import Cron, Deadline, Engine, Every, Rhythm
from rhythms.engine.dispatcher import Dispatcher
from tests.conftest import START
from tests.support.waiting import wait_until


def run_program(database, body):
    header = f"import os, signal, time\nfrom rhythms import *\nengine = Engine({database!r})\n"
    command = [sys.executable, "-c", header + dedent(body)]
    return subprocess.run(command, capture_output=True, text=True, timeout=100)


def test_replicas_boot_and_migrate_at_once_and_fire_each_tick_once(make_engine, clock):
    got, replicas = [], [make_engine() for _ in range(4)]
    for engine in replicas:
        engine.on("digest", name="send")(got.append)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(Engine.start, replicas))
        rhythms = [Rhythm(f"d{n}", Cron("0 13 * * *"), signal="digest") for n in range(1_500)]
        list(pool.map(lambda each: each.rhythms.put_many(rhythms), replicas))
    clock.advance("1h")
    wait_until(lambda: len(got) >= 1_500, 60)
    for engine in replicas:
        engine.stop()
    assert sorted(s.rhythm for s in got) == sorted(r.name for r in rhythms)


def test_deployments_share_a_database_without_seeing_each_other(make_engine):
    got = {"a": [], "b": []}
    a, b = (make_engine(deployment=name) for name in got)
    for engine in (a, b):
        engine.scheduled(Every("1h"), name="job")(got[engine.deployment].append)
        engine.apply()
    b.rhythms.pause("job")
    a.run_until(START + timedelta(hours=1))
    b.run_until_idle()
    assert (len(got["a"]), got["b"], b.signals.list(), b.deliveries.list()) == (1, [], [], [])
    with pytest.raises(LookupError):
        b.deliveries.cancel(a.deliveries.list()[0].id)


def test_workers_forked_from_a_preloaded_master_fire_each_tick_once(database):
    result = run_program(
        database,
        """
        @engine.on("tick", overlap="allow")
        def note(signal):
            os.write(1, f"{signal.id}\\n".encode())

        engine.rhythms.put(Rhythm("tick", Every("100ms"), catchup="all"))
        engine.start()
        children = []
        for _ in range(4):
            if child := os.fork():
                children.append(child)
                continue
            assert not engine.running
            with engine:
                while len(engine.rhythms.history("tick")) < 10:
                    time.sleep(0.05)
            os._exit(0)
        assert [os.waitpid(child, 0)[1] for child in children] == [0] * 4
        assert engine.health().healthy
        engine.close()
        """,
    )
    ids = result.stdout.split()
    assert result.returncode == 0, result.stderr
    assert len(ids) == len(set(ids)) >= 9


KILLER = """
    @engine.on("job", at_most_once={once})
    def job(fired):
        os.write(1, fired.id.encode() + b"\\n")
        os.kill(os.getpid(), signal.SIGKILL)

    engine.emit("job", key="the one")
    engine.run_until_idle()
"""


@pytest.mark.parametrize(
    ("once", "runs", "error"), [(False, 5, "died 5 times"), (True, 1, "at most once")]
)
def test_work_that_kills_its_process_runs_again_and_ends_as_failed(
    database, engine, once, runs, error
):
    ids = [run_program(database, KILLER.format(once=once)).stdout for _ in range(runs + 1)]
    (delivery,) = engine.deliveries.list()
    assert ids == [f"{delivery.signal_id}\n"] * runs + [""]
    assert delivery.state == "failed"
    assert error in delivery.error


def test_a_process_that_outsleeps_its_lease_carries_on_and_its_stale_write_is_refused(
    make_engine, clock
):
    sleeper, other = make_engine(), make_engine()

    @other.on("job", name="job", concurrency=1)
    def elsewhere(signal):
        return "from the other"

    @sleeper.on("job", name="job", concurrency=1)
    def oversleep(signal):
        if signal.payload:
            asleep.set()
            assert woken.wait(60)
        return "from the sleeper"

    asleep, woken = threading.Event(), threading.Event()
    sleeper.emit("job", {"long": True})
    stepping = threading.Thread(target=sleeper.run_until_idle)
    stepping.start()
    assert asleep.wait(20)
    # Only the other's clock moves, so the sleeper sees no reason to renew.
    other._context.store.clock = type(clock)(START + timedelta(seconds=21))
    other.run_until_idle()
    woken.set()
    stepping.join()
    (delivery,) = other.deliveries.list()
    assert (delivery.state, delivery.output, delivery.attempts) == (
        "succeeded",
        "from the other",
        2,
    )

    clock.advance("21s")
    sleeper.emit("job")
    sleeper.run_until_idle()
    assert sleeper.deliveries.list()[0].output == "from the sleeper"


def test_no_replica_takes_a_job_that_is_draining(make_engine, clock):
    started, finish = [], threading.Event()
    leaving, staying = make_engine(), make_engine()
    for engine in (leaving, staying):
        engine.on("job", name="job")(lambda signal: started.append(signal) or finish.wait(60))
    leaving.emit("job")
    leaving.start()
    wait_until(lambda: started)
    stopping = threading.Thread(target=leaving.stop)
    stopping.start()
    for _ in range(6):
        clock.advance("10s")
        wait_until(lambda: [w.seen_at for w in staying.health().workers][:1] == [clock.now()])
        staying.run_until_idle()
    assert stopping.is_alive()
    finish.set()
    stopping.join()
    assert (len(started), staying.deliveries.list()[0].state) == (1, "succeeded")
    assert len(staying.health().workers) == 1


def test_one_stop_that_arrives_twice_still_drains(database, engine):
    result = run_program(
        database,
        """
        import asyncio

        @engine.on("job")
        async def job(fired):
            began.set()
            while not active_attempt.get().draining:
                await asyncio.sleep(0.01)
            await asyncio.sleep(0.3)

        def stop():
            began.wait()
            signal.raise_signal(signal.SIGTERM)
            signal.raise_signal(signal.SIGTERM)

        import threading
        from rhythms.model.attempt import active_attempt
        began = threading.Event()
        engine.emit("job")
        engine.run(started=stop)
        """,
    )
    assert result.returncode == 0, result.stderr
    assert [each.state for each in engine.deliveries.list()] == ["succeeded"]


def test_sigterm_drains_and_a_second_signal_interrupts(database, engine):
    result = run_program(
        database,
        """
        import asyncio

        @engine.on("job")
        async def job(fired):
            os.kill(os.getpid(), signal.SIGTERM)
            while engine.health().workers and not draining():
                await asyncio.sleep(0.01)
            if fired.payload:
                os.kill(os.getpid(), signal.SIGINT)
                await asyncio.Event().wait()

        from rhythms.model.attempt import active_attempt
        draining = lambda: active_attempt.get().draining
        for payload in ({}, {"endless": True}):
            engine.emit("job", payload)
            engine.run()
        """,
    )
    assert result.returncode == 0, result.stderr
    assert [d.state for d in engine.deliveries.list()] == ["waiting", "succeeded"]


def test_a_stuck_thread_does_not_keep_the_program_from_exiting(database):
    result = run_program(
        database,
        """
        engine.on("job", name="job", timeout="10ms")(lambda fired: time.sleep(1000))
        engine.emit("job")
        with engine:
            while not engine.deliveries.list()[0].stuck:
                time.sleep(0.01)
        """,
    )
    assert result.returncode == 0, result.stderr


def test_a_change_from_another_process_is_followed(database):
    fired, running, other = threading.Event(), Engine(database), Engine(database)
    running.scheduled(Every("1d"), name="job")(lambda signal: fired.set())
    with running:
        other.rhythms.retime("job", Every("100ms"))
        assert fired.wait(20)
    for engine in (running, other):
        engine.close()


def test_health_fails_when_the_process_is_alive_but_nothing_fires(make_engine, clock):
    engine, observer = make_engine(), make_engine()
    assert observer.health().problems == ("no engine is running",)
    engine.rhythms.put(Rhythm("job", Every("10s")))
    engine.run_until_idle()
    assert engine.health().healthy
    assert observer.health().healthy
    clock.advance("1m")
    health = engine.health()
    assert health.problems == ("the engine has not looked for due ticks for 1m",)
    assert (health.last_tick_at, health.oldest_overdue_at) == (START, START + timedelta(seconds=10))


def test_health_fails_when_ticks_fire_but_nothing_is_delivered(engine, clock, monkeypatch):
    held_up, freed = threading.Event(), threading.Event()
    monkeypatch.setattr(Dispatcher, "round", lambda _: held_up.set() or not freed.wait(60))
    with engine:
        assert held_up.wait(20)
        clock.advance("1m")
        wait_until(lambda: engine.health().last_tick_at == clock.now())
        try:
            # Another loop may also have been in a round while the clock jumped. That one ends.
            wait_until(lambda: engine.health().problems == ("the dispatcher has stalled for 1m",))
        finally:
            freed.set()
        wait_until(lambda: engine.health().healthy)


def test_health_names_a_source_that_no_engine_scans(make_engine):
    class Trials:
        name = "trials"

        def scan(self, stopping):
            return [Deadline("trial", START + timedelta(hours=1), "trial.ended")]

    scanning, other = make_engine(), make_engine()
    scanning.add_source(Trials())
    scanning.run_until_idle()
    scanning.stop()
    other.run_until(START + timedelta(hours=2))
    assert other.health().problems == (
        'firing is 1h behind; check that an engine is scanning the source "trials"',
    )
