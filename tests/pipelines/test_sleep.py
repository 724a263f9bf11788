import threading
from datetime import UTC, datetime, timedelta

import pytest

# A Friday. Berlin's clocks go forward on the Sunday.
START = datetime(2027, 3, 26, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("sleep", "wakes"),
    [
        ("3d", "2027-03-29T12:00Z"),
        (90, "2027-03-26T12:01:30Z"),
        ("{{ signal.payload.delay }}", "2027-03-26T14:00Z"),
        ({"until": "2027-04-01T09:00Z"}, "2027-04-01T09:00Z"),
        ({"until": datetime(2027, 4, 1, 9, tzinfo=UTC)}, "2027-04-01T09:00Z"),
        ({"until": "2027-04-01 09:00"}, "2027-04-01T07:00Z"),
        ({"until": "{{ signal.payload.ends | shift('-1d') }}"}, "2027-03-31T00:00Z"),
        ({"until": "09:00"}, "2027-03-27T08:00Z"),
        ({"until": "6:30 pm", "timezone": "utc"}, "2027-03-26T18:30Z"),
        ({"until": "Mon-Fri 09:00"}, "2027-03-29T07:00Z"),
        ({"until": "sun 02:30"}, "2027-03-28T01:00Z"),
    ],
)
def test_a_run_wakes_exactly_when_it_says(bench, clock, sleep, wakes):
    clock.set(START)
    payload = {"delay": "2h", "ends": "2027-04-01T00:00Z"}
    run = bench.start({"name": "wait", "sleep": sleep}, bench.noting("after"), payload=payload)
    wakes = datetime.fromisoformat(wakes)
    assert (run.state, run.steps["wait"].wake_at) == ("sleeping", wakes)
    bench.wait("7d")
    assert (run.state, run.steps["after"].started_at) == ("succeeded", wakes)


def test_an_instant_that_has_passed_is_no_wait(bench):
    run = bench.start({"name": "wait", "sleep": {"until": "2001-01-01T00:00Z"}})
    assert (run.state, run.kinds) == ("succeeded", ["timer_set", "timer_fired"])


@pytest.mark.parametrize(
    ("sleep", "data"),
    [
        ({"until": "{{ signal.payload.x }}"}, None),
        ({"until": "{{ signal.payload.x }}"}, "soon"),
        ("{{ signal.payload.x }}", "-1h"),
        ("{{ signal.payload.x }}", "3000000d"),
    ],
)
def test_data_that_names_no_time_fails_the_run(bench, sleep, data):
    run = bench.start({"name": "wait", "sleep": sleep}, payload={"x": data})
    assert run.state == "failed"
    assert run.error.startswith("wait: sleep: ")


def test_a_sleep_that_ends_while_the_engine_is_down_resumes_once(bench, clock):
    steps = [bench.noting("before"), {"name": "wait", "sleep": "3d"}, bench.noting("after")]
    run = bench.start(*steps)
    clock.advance("1d")
    bench.restart(*steps)
    assert run.state == "sleeping"
    clock.advance("5d")
    bench.restart(*steps)
    bench.restart(*steps)
    assert (run.state, bench.noted) == ("succeeded", ["before", "after"])
    assert [kind for kind in run.kinds if "timer" in kind] == ["timer_set", "timer_fired"]


def test_a_cancelled_run_stays_cancelled(bench):
    steps = [{"name": "wait", "sleep": "3d"}, bench.noting("after")]
    run = bench.start(*steps)
    bench.engine.deliveries.cancel(run.id)
    bench.restart(*steps)
    bench.wait("4d")
    assert (run.state, run.states, bench.noted) == ("cancelled", {"wait": "cancelled"}, [])


def test_a_cancelled_run_that_is_retried_sleeps_out_its_timer(bench, clock):
    due = clock.now() + timedelta(days=3)
    run = bench.start({"name": "wait", "sleep": "3d"}, bench.noting("after"))
    bench.engine.deliveries.cancel(run.id)
    bench.engine.deliveries.retry(run.id)
    bench.wait("1d")
    assert run.states == {"wait": "sleeping"}
    bench.wait("3d")
    assert run.steps["after"].started_at == due


def test_sleeping_runs_hold_no_thread_and_no_turn(bench):
    bench.declare({"name": "wait", "sleep": "3d"}, concurrency=1)
    bench.emit()
    threads = threading.active_count()
    for _ in range(50):
        bench.engine.emit("go")
    bench.engine.run_until_idle()
    assert len(bench.engine.deliveries.list(state="sleeping")) == 51
    assert threading.active_count() <= threads + 1
