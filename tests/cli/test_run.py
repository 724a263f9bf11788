"""`rhythms run` and its like, as real processes."""

import json
import os
import re
import signal
import subprocess
from functools import partial
from pathlib import Path

import httpx2
import pytest

from tests.support.command import RHYTHMS, running
from tests.support.http import Server
from tests.support.waiting import wait_until

QUICK = "name: quick\nschedule: {every: 200ms}\nsteps: [{name: say, run: echo said}]\n"
SLOW = """
    name: slow
    on: rhythms.booted
    steps: [{name: hold, run: "touch began; until [ -e released ]; do sleep 0.05; done"}]
    """


@pytest.fixture
def start(tmp_path):
    return partial(running, tmp_path / "log")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_drains_and_exits_0(start, write, number):
    folder = write({"workflows/slow.yaml": SLOW})
    with start("run") as run:
        wait_until((folder / "began").exists)
        run.process.send_signal(number)
        run.wait_for("stopping once")
        (folder / "released").touch()
        assert run.process.wait(20) == 0
    assert "slow succeeded" in run.log


def test_changed_files_are_reloaded_and_broken_ones_stop_nothing(start, write, rhythms):
    write({"workflows/quick.yaml": QUICK})
    with start("run", "--log-format", "json") as run:
        run.wait_for("quick fires next at")
        write({"rhythms/new.yaml": "name: new\nevery: 1h\n"})
        run.wait_for("added rhythm new")
        write({"rhythms/new.yaml": "name: new\nevery: often\n"})
        run.wait_for("rhythms/new.yaml:2")
        run.wait_for("quick succeeded", run.log.count("quick succeeded") + 1)
        assert rhythms("show", "new", "--json").json["state"] == "active"
        assert rhythms("status").status == 1
    fired = next(e for e in map(json.loads, run.log.splitlines()) if e.get("event") == "fired")
    assert (fired["level"], fired["rhythm"], fired["lateness"] >= 0) == ("info", "quick", True)


def test_a_crontab_runs_as_it_is_and_is_read_again_on_sighup(start, write, rhythms, tmp_path):
    folder = write({"tab": f"HOME={tmp_path}\n@reboot echo up\n"})
    with start("run", "--crontab", "tab", "--no-reload") as run:
        run.wait_for("succeeded")
        with (folder / "tab").open("a") as file:
            file.write("0 3 * * * backup\n")
        run.process.send_signal(signal.SIGHUP)
        run.wait_for("added rhythm backup-")
        assert "backup-" in rhythms("list").out
        assert "    up\n" in rhythms("logs").out


def test_an_engine_in_a_module_with_pings_and_the_dashboard(start, write):
    module = """
        from rhythms import Engine, Every

        engine = Engine("sqlite:///app.db")

        @engine.scheduled(Every("200ms"))
        def tick(signal): ...
        """
    write({"app.py": module})
    with Server() as monitor:
        url = f"{monitor.origin}/ping/private"
        with start("run", "app:engine", "--ping", url, "--web", "127.0.0.1:0") as run:
            run.wait_for("tick succeeded")
            assert wait_until(lambda: monitor.requests)[0].target == "/ping/private"
            dashboard = re.search(r"Dashboard: (http://[^/]+)", run.log)[1]
            assert httpx2.get(f"{dashboard}/healthz", trust_env=False).status_code == 200
    assert "private" not in run.log


def test_an_unhealthy_engine_sends_no_ping(start, write, rhythms):
    write({"workflows/quick.yaml": QUICK})
    rhythms("apply")
    write({"rhythms/broken.yaml": "name: broken\n"})
    with Server() as monitor, start("run", "--ping", monitor.origin) as run:
        run.wait_for("no ping is sent while unhealthy")
        assert not monitor.requests


def test_no_seed_leaves_the_rhythms_alone(start, folder, rhythms):
    with start("run", "--no-seed") as run:
        run.wait_for("is running with 0 rhythms")


def test_logs_follow(start, write, tmp_path):
    write({"workflows/quick.yaml": QUICK})
    with start("run") as run:
        run.wait_for("is running")
        with running(tmp_path / "followed", "logs", "quick", "-n", "1", "-f") as logs:
            logs.wait_for("It succeeded", 4)
            logs.process.send_signal(signal.SIGINT)
            assert logs.process.wait(20) == 0
    ids = [int(each) for each in re.findall(r"delivery (\d+)", logs.log)]
    assert ids == sorted(set(ids))


def test_watch_nudges_flow(start, write, tmp_path):
    claim = {"id": "c", "expiresAt": "2020-01-01T00:00:00Z"}
    write({"bundles/a.json": json.dumps({"source": "flow-run:ship:7", "claims": [claim]})})
    flow = "sh -c 'echo \"$*\" > nudged' flow"
    with start("watch", "bundles", "--flow-cmd", flow, "--db", tmp_path / "state.db") as run:
        run.wait_for("succeeded")
    assert Path("nudged").read_text() == "evaluate 7\n"


def test_watch_warns_at_once_that_flow_is_missing(start, write, tmp_path):
    write({"bundles/a.json": json.dumps({"source": "ci", "claims": []})})
    with start("watch", "bundles", "--flow-cmd", "no-flow -v", "--db", tmp_path / "a.db") as run:
        run.wait_for('"no-flow" is not on the PATH')


def test_an_agent_is_served_on_standard_output_alone(folder):
    client = {"name": "test", "version": "1"}
    asked = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    request = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": asked}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*RHYTHMS, "mcp"], **pipes) as server:
        print(json.dumps(request), file=server.stdin, flush=True)
        assert "tools" in json.loads(server.stdout.readline())["result"]["capabilities"]


def test_as_process_1_it_reaps_orphans_and_keeps_exit_statuses(start, write):
    container = "unshare", "--user", "--map-root-user", "--pid", "--fork", "--kill-child"
    container += ("--mount-proc",)
    if subprocess.run(f"{' '.join(container)} true", shell=True, capture_output=True).returncode:
        pytest.skip("this host cannot make a process namespace")
    orphan = "(sleep 0.1 & echo $! > orphan); while [ -e /proc/$(cat orphan) ]; do sleep 0.05; done"
    steps = [{"name": "leave", "run": f"{orphan}; exit 7"}]
    write({"workflows/a.yaml": json.dumps({"name": "a", "on": "rhythms.booted", "steps": steps})})
    with start("run", prefix=container) as run:
        run.wait_for("exited with status 7")
        outer = run.process.pid
        os.kill(int(Path(f"/proc/{outer}/task/{outer}/children").read_text()), signal.SIGTERM)
        assert run.process.wait(20) == 0
