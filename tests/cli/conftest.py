import textwrap
from contextlib import closing
from functools import partial

import pytest

from rhythms import Engine
from tests.support.command import call


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    monkeypatch.setenv("COLUMNS", "80")


@pytest.fixture
def rhythms(capsys):
    """The command as a user types it."""
    return partial(call, capsys)


@pytest.fixture
def write(tmp_path):
    def write(files):
        for name, text in files.items():
            path = tmp_path / "here" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(textwrap.dedent(text))
        return tmp_path / "here"

    return write


@pytest.fixture
def folder(write):
    return write(
        {
            "deployment.yaml": "name: jobs\ntimezone: Europe/Berlin\n",
            "rhythms/pulse.yaml": "name: pulse\nperiod: daily\nphase: '06:00'\n",
            "workflows/report.yaml": """
                name: report
                on: pulse
                steps:
                  - {name: gather, run: "echo gathered"}
                  - {name: send, run: "test ! -e broken || { echo refused >&2; exit 3; }"}
                """,
        }
    )


@pytest.fixture
def jobs(folder, clock):
    """The folder's engine, on the manual clock."""
    with closing(Engine.from_deployment(folder, clock=clock)) as engine:
        yield engine


@pytest.fixture
def on_jobs(rhythms, jobs):
    """The command, on that engine and so on its clock."""
    return partial(rhythms, engine=jobs)
