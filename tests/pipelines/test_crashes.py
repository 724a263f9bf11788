"""A run is cut off, by the death of its process, at every step boundary."""

import os
import signal
import subprocess
import sys
from collections import Counter
from datetime import timedelta
from pathlib import Path

import pytest

from rhythms import Engine, ManualClock
from rhythms.engine.attempt import RunningAttempt
from rhythms.pipelines import Workflow
from tests.conftest import START

# Four actions and a timer write two events each, a skip one, and a failed attempt two more.
EVENTS = 13
END = START + timedelta(days=4)


def onboarding(folder, clock):
    def noting(name):
        def note():
            with (folder / "done").open("a") as done:
                done.write(f"{name}\n")
            if name == "check" and (folder / "done").read_text().count(name) == 1:
                raise RuntimeError("not yet")

        return {"name": name, "call": note, "retries": 1}

    steps = [
        noting("welcome"),
        {"name": "announce", "emit": "welcomed"},
        {"name": "wait", "sleep": "3d"},
        noting("check"),
        {**noting("never"), "if": False},
        noting("remind"),
    ]
    engine = Engine(f"sqlite:///{folder}/rhythms.db", clock=clock)
    engine.include(Workflow(name="onboarding", on="signed_up", steps=steps))
    engine.on("welcomed", name="listener")(lambda signal: None)
    return engine


def die_at(cut, folder):
    """Run until just before (an even `cut`) or just after (an odd one) an event is recorded."""
    record, boundaries = RunningAttempt.record, iter(range(2 * EVENTS))

    def pass_boundary(job):
        if next(boundaries) == cut:
            (folder / "died_at").write_text(job.now().isoformat())
            os.kill(os.getpid(), signal.SIGKILL)

    def record_between_boundaries(job, *event, **options):
        pass_boundary(job)
        record(job, *event, **options)
        pass_boundary(job)

    RunningAttempt.record = record_between_boundaries
    engine = onboarding(folder, ManualClock(START))
    engine.emit("signed_up")
    engine.run_until(END)


def die_at_every_boundary(root):
    # One fork for each is far quicker than one interpreter for each.
    Workflow(name="warm", on="up", steps=[{"name": "a", "sleep": 1}])
    for cut in range(2 * EVENTS):
        (folder := Path(root, str(cut))).mkdir()
        if (child := os.fork()) == 0:
            try:
                die_at(cut, folder)
            finally:
                os._exit(1)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL


@pytest.fixture(scope="module")
def wrecks(tmp_path_factory):
    root = tmp_path_factory.mktemp("wrecks")
    code = "import sys, tests.pipelines.test_crashes as it; it.die_at_every_boundary(sys.argv[1])"
    subprocess.run([sys.executable, "-c", code, root], check=True, cwd=Path(__file__).parents[2])
    return root


@pytest.mark.parametrize("cut", range(2 * EVENTS))
def test_the_run_still_ends_correctly(wrecks, cut):
    folder = wrecks / str(cut)
    engine = onboarding(folder, ManualClock(START.fromisoformat((folder / "died_at").read_text())))
    engine.run_until(END)
    [run] = engine.deliveries.list(receptor="onboarding")
    journal = engine.deliveries.journal(run.id)
    heard = engine.deliveries.list(receptor="listener")
    engine.close()

    assert (run.state, len(heard)) == ("succeeded", 1)
    kinds = Counter(event.kind for event in journal)
    assert (kinds["cut_off"], kinds["step_succeeded"], kinds["step_skipped"]) == (1, 4, 1)
    timers = [(event.kind, event.at) for event in journal if event.step == "wait"]
    assert timers == [("timer_set", START), ("timer_fired", START + timedelta(days=3))]
    # Only work that was done, and not yet committed, is done again. The end of the last step is
    # committed with the run's outcome.
    expected = ["welcome", "check", "check", "remind"]
    repeated = {2: 0, 18: 2, 24: 3, 25: 3}.get(cut)
    if repeated is not None:
        expected.insert(repeated, expected[repeated])
    assert (folder / "done").read_text().split() == expected
