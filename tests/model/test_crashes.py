"""Blame for crashes, in a simulated process that restarts whenever poison kills it."""

import math
import random
from dataclasses import dataclass, field

import pytest

from rhythms.model.clock import SECOND
from rhythms.model.crashes import judge
from rhythms.model.receptor import Event, EventKind
from rhythms.schedule import from_micros


@dataclass(eq=False)
class Job:
    """It ends after so many `seconds`, or kills the process then."""

    due_at: float
    seconds: float
    poison: bool = False
    journal: list = field(default_factory=list)


def instant(seconds):
    return from_micros(int(seconds * SECOND))


def simulate(jobs, restart):
    """The jobs that fail, and how many crashes that took."""
    failed, booted_at, found_at = [], 0, None
    for crashes in range(1_000):
        starts = {job: max(job.due_at, booted_at) for job in jobs}
        died_at = min((starts[job] + job.seconds for job in jobs if job.poison), default=None)
        if died_at is None:
            return failed, crashes
        jobs = [job for job in jobs if job.poison or starts[job] + job.seconds > died_at]
        cut_off = {index: job for index, job in enumerate(jobs) if starts[job] <= died_at}
        booted_at = died_at + restart
        for index, verdict in judge({i: j.journal for i, j in cut_off.items()}, found_at).items():
            job = cut_off[index]
            job.due_at = booted_at + verdict.delay / SECOND
            detail = {**verdict.detail(), "due_at": instant(job.due_at).isoformat()}
            job.journal.append(Event(instant(booted_at), EventKind.CUT_OFF, None, detail))
            if verdict.fails:
                failed.append(job)
                jobs.remove(job)
                found_at = int(booted_at * SECOND)
    pytest.fail("the process never stops dying")


def test_poison_that_runs_alone_fails_at_the_fifth_crash():
    poison = Job(0, 1, poison=True)
    assert simulate([poison], restart=5) == ([poison], 5)


@pytest.mark.parametrize("seed", range(100))
def test_all_the_poison_fails_and_nothing_else(seed):
    pick = random.Random(seed).choice
    poison = [
        Job(pick([0, 0, 30, 600]), pick([0.01, 1, 40, 900]), poison=True)
        for _ in range(pick([1, 3, 6]))
    ]
    endless = [Job(0, math.inf) for _ in range(pick([0, 1, 1, 5]))]
    short = [Job(at, pick([0.1, 3])) for at in range(pick([0, 300]))]
    failed, _ = simulate([*endless, *poison, *short], restart=pick([0.5, 5, 60]))
    assert set(failed) == set(poison)


@pytest.mark.parametrize(("seconds", "most_crashes"), [(0.5, 7), (3, 8), (30, 15)])
@pytest.mark.parametrize("is_oldest", [True, False])
def test_poison_is_found_in_a_process_that_is_never_idle(seconds, most_crashes, is_oldest):
    poison = Job(10, 0.01, poison=True)
    steady = [Job(at / 2, seconds) for at in range(4_000)]
    failed, crashes = simulate([poison, *steady] if is_oldest else [*steady, poison], restart=1)
    assert failed == [poison]
    assert crashes <= most_crashes
