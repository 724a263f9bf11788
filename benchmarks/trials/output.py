"""A command that prints much beside a quick rhythm, and one whose line is read while it runs."""

import json
import subprocess
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.trials.staging import megabytes
from benchmarks.trials.timing import expect, wait_for
from rhythms import Engine, Every, Signal


def noisy(url: str, size: int) -> dict[str, float]:
    commands = {
        "quiet": "date +%s.%N; sleep 60",
        "noisy": "cat lines",
    }
    ticks: list[Signal] = []
    with TemporaryDirectory() as name:
        (workflows := Path(name, "workflows")).mkdir()
        Path(name, "deployment.yaml").write_text("name: bench\n")
        # Making the lines is slower than keeping them, so it is done beforehand.
        lines = f"seq -f 'line %.0f of the nightly export is done' {size} | head -c {size} > lines"
        subprocess.run(["sh", "-c", lines], cwd=name, check=True)
        for job, command in commands.items():
            keys = {"name": job, "on": job, "steps": [{"name": "print", "run": command}]}
            (workflows / f"{job}.yaml").write_text(json.dumps(keys))
        with closing(Engine.from_deployment(name, url)) as engine:
            engine.scheduled(Every("100ms"), name="tick", overlap="allow")(ticks.append)
            engine.start()
            readable = _seconds_until_readable(engine)
            before, earlier = megabytes(), len(ticks)
            id_ = _start(engine, "noisy")
            wait_for(lambda: engine.deliveries.get(id_).ended_at is not None, 1, interval=0.1)
            memory, seen = megabytes("VmHWM") - before, len(ticks)
            wait_for(ticks.__len__, seen + 1)
            run = engine.deliveries.get(id_)
            expect("state", run.state, "succeeded")
            expect("bytes kept", engine.output.list(id_)[0].size, size)
    delays = [(each.actual_at - each.intended_at).total_seconds() for each in ticks[earlier:]]
    # A tick that is a whole interval late has been overtaken by the next.
    missed = max(each.missed_count for each in ticks[earlier:])
    return {
        "rate": size / 1e6 / run.duration.total_seconds(),
        "memory": memory,
        "lateness": max(delays) * 1e3 + 100 * missed,
        "readable": readable * 1e3,
    }


def _start(engine: Engine, job: str) -> int:
    return engine.deliveries.list(signal_id=engine.emit(job))[0].id


def _seconds_until_readable(engine: Engine) -> float:
    id_ = _start(engine, "quiet")
    wait_for(lambda: len(engine.output.list(id_)), 1, interval=0.01)
    printed_at = float(engine.output.read(id_).text)
    seconds = time.time() - printed_at
    engine.deliveries.cancel(id_)
    return seconds
