import errno
import os
import subprocess
import sys
import threading

import pytest

from rhythms.actions import spawning

BURST = """
import resource, sys
from collections import Counter
from rhythms import Engine, Step, Workflow

resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
engine = Engine(sys.argv[1])
for number in range(300):
    engine.include(Workflow(name=f"w{number}", on="go", steps=[Step(name="a", run="sleep 0.2")]))
engine.emit("go")
engine.run_until_idle()
print(dict(Counter((str(d.state), d.attempts) for d in engine.deliveries.list(limit=1000))))
engine.close()
"""


def test_300_commands_at_once_all_run_with_256_descriptors(tmp_path):
    url = f"sqlite:///{tmp_path}/rhythms.db"
    ran = subprocess.run(
        [sys.executable, "-c", BURST, url], capture_output=True, text=True, timeout=120, check=False
    )
    assert (ran.stdout, ran.stderr) == ("{('succeeded', 1): 300}\n", "")


STARVED = """
import os
from rhythms.actions.spawning import command_limit

held = []
try:
    while True:
        held.append(os.open(os.devnull, os.O_RDONLY))
except OSError:
    print(command_limit())
"""


def test_the_limit_on_commands_is_read_with_no_descriptor_to_spare():
    command = ["sh", "-c", 'ulimit -n 64 && exec "$@"', "sh", sys.executable, "-c", STARVED]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert (ran.stdout, ran.stderr) == ("8\n", "")


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(spawning, "WAIT_INTERVAL", 0.005)


def eventually(find):
    for _ in range(2000):
        if found := find():
            return found
        threading.Event().wait(0.01)
    raise AssertionError("it never happened")


def problem_with_commands(bench):
    bench.clock.advance("5s")
    return next((each for each in bench.engine.health().problems if "a command" in each), None)


@pytest.mark.parametrize("code", [errno.EMFILE, errno.EAGAIN])
def test_a_command_that_cannot_be_spawned_waits_and_health_says_so(bench, monkeypatch, code):
    popen, short = subprocess.Popen, True

    def spawn(argv, **options):
        if short and argv[0] == "echo":
            raise OSError(code, os.strerror(code))
        return popen(argv, **options)

    monkeypatch.setattr(subprocess, "Popen", spawn)
    bench.declare({"name": "a", "run": ["echo", "ran"], "timeout": "20s"})
    run = bench.emit(wait=False)
    with bench.engine:
        problem = eventually(lambda: problem_with_commands(bench))
        assert f'"job" cannot start a command: {os.strerror(code)}' in problem
        short = False
        eventually(lambda: run.state == "succeeded")
    assert (run.kinds, run.delivery.attempts) == (["step_started", "step_succeeded"], 1)


def test_a_command_that_waits_for_a_slot_does_not_delay_a_stop(bench, monkeypatch):
    step = {"name": "a", "run": "echo ran", "timeout": "20s"}
    bench.declare(step)
    run = bench.emit(wait=False)
    with monkeypatch.context() as patch:
        patch.setattr(spawning, "command_limit", lambda: 0)
        with bench.engine:
            assert "which is the limit" in eventually(lambda: problem_with_commands(bench))
    bench.restart(step)
    assert (run.state, run.steps["a"].attempts, run.steps["a"].output) == ("succeeded", 1, "ran")
