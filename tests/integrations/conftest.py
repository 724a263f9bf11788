import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(tmp_path):
    """Copies an example to a folder of the test's own."""
    return lambda name: shutil.copytree(EXAMPLES / name, tmp_path / name)


@pytest.fixture(scope="session")
def bytecode(tmp_path_factory):
    """Where Python may cache none, each process would spend seconds compiling its host."""
    if not sys.dont_write_bytecode:
        return {}
    return {
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(tmp_path_factory.mktemp("pyc")),
    }


@pytest.fixture
def launch(tmp_path, bytecode):
    """Starts Python with its output in the file `process.log`, and ends it after the test."""
    started = []

    def start(folder, *arguments, **variables):
        log = tmp_path / f"process-{len(started)}.log"
        with log.open("a") as output:
            process = subprocess.Popen(
                [sys.executable, *arguments],
                cwd=folder,
                env=os.environ | bytecode | variables,
                stdout=output,
                stderr=output,
            )
        process.log = log
        started.append(process)
        return process

    yield start
    for process in started:
        process.terminate()
    for process in started:
        try:
            process.wait(30)
        finally:
            process.kill()
            print(process.log.read_text())
