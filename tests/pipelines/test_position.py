"""What an edit of its file does to a run that is under way."""

from datetime import timedelta

import pytest


def steps(bench, names, sleep="3d"):
    return [
        {"name": name, "sleep": sleep} if name in ("wait", "pause") else bench.noting(name)
        for name in names.split()
    ]


@pytest.mark.parametrize(
    ("edited", "taken"),
    [
        ("welcome wait check remind", "check remind"),
        ("welcome wait survey remind", "survey remind"),
        ("wait check remind", "check remind"),
        ("wait check remind welcome", "check remind"),
        ("greet wait check remind", "check remind"),
        ("new welcome newer wait check", "check"),
        ("welcome check remind", "check remind"),
        ("greet pause check remind", "check remind"),
        ("welcome pause remind survey", "remind survey"),
    ],
)
def test_a_sleeping_run_wakes_on_time_and_repeats_nothing(bench, clock, edited, taken):
    due = clock.now() + timedelta(days=3)
    run = bench.start(*steps(bench, "welcome wait check remind"))
    bench.restart(*steps(bench, edited, sleep="1h"))
    bench.wait("4d")
    assert (run.state, bench.noted) == ("succeeded", ["welcome", *taken.split()])
    assert run.steps[taken.split()[0]].started_at == due
    assert run.kinds.count("timer_fired") == 1


def test_a_step_that_was_added_too_late_is_shown_as_skipped_and_has_no_output(bench):
    run = bench.start(*steps(bench, "wait check"))
    use = {"name": "check", "run": ["echo", "{{ steps.new.output }}"]}
    bench.restart(*steps(bench, "new wait"), use)
    bench.wait("4d")
    assert run.steps["new"].note == "added after the run had passed this place"
    assert run.state == "held"
    assert 'the step "check" reads the result of "new"' in run.error


def test_a_run_with_no_landmark_left_is_held_until_it_is_told_where_to_go_on(bench):
    run = bench.start(*steps(bench, "welcome wait check"))
    bench.restart(*steps(bench, "welcome other"))
    bench.wait("4d")
    assert run.state == "held"
    assert 'edited while the run slept in "wait"' in run.error
    bench.engine.deliveries.retry(run.id, from_step="other")
    bench.wait("1m")
    assert (run.state, bench.noted) == ("succeeded", ["welcome", "other"])


def test_a_failing_step_that_is_replaced_gives_way_to_its_replacement(bench):
    run = bench.start(bench.noting("a"), bench.noting("b", failures=9, retries=5))
    bench.restart(*steps(bench, "a mended"))
    bench.wait("1m")
    assert (run.state, bench.noted) == ("succeeded", ["a", "b", "mended"])
