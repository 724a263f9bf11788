"""A crontab's jobs, run by a real engine, see what they would see under cron."""

import os
import pwd
from contextlib import closing
from datetime import UTC, datetime

import pytest

from rhythms import Engine, ManualClock
from tests.support.imports import import_crontab

NOON = datetime(2027, 1, 4, 12, tzinfo=UTC)


@pytest.fixture
def run(tmp_path):
    """Imports a crontab, starts an engine just before noon, and runs it to noon."""

    def run(text, system=False):
        import_crontab(text, tmp_path / "jobs", system=system)
        clock = ManualClock(NOON.replace(hour=11, minute=59))
        with closing(Engine.from_deployment(tmp_path / "jobs", clock=clock)) as engine:
            engine.run_until(NOON)
            return [each.state for each in engine.deliveries.list()]

    return run


def test_environment_directory_and_input(run, tmp_path, monkeypatch):
    monkeypatch.setenv("ENGINES_OWN", "leaked")
    states = run(
        f"HOME={tmp_path}\nLOGNAME=other\nA = '${{B}} {{{{ signal }}}}'\n"
        '0 12 * * * (pwd; echo "$A|$LOGNAME|$SHELL|${ENGINES_OWN:-}"; cat) > seen%one%100\\%\n'
        "0 12 * * * cat > no-input\n"
    )
    me = pwd.getpwuid(os.geteuid()).pw_name
    assert states == ["succeeded"] * 2
    assert (tmp_path / "seen").read_text().splitlines() == [
        *(str(tmp_path), f"${{B}} {{{{ signal }}}}|{me}|/bin/sh|"),
        *("one", "100%"),
    ]
    assert (tmp_path / "no-input").read_text() == ""


def test_a_nightly_job_runs_after_a_reboot_across_its_minute(tmp_path):
    import_crontab(f"HOME={tmp_path}\n0 3 * * * echo ran >> runs\n", tmp_path / "jobs")
    for boot in (NOON.replace(hour=2, minute=59, second=55), NOON.replace(hour=3, second=36)):
        with closing(Engine.from_deployment(tmp_path / "jobs", clock=ManualClock(boot))) as engine:
            engine.run_until_idle()
    assert (tmp_path / "runs").read_text() == "ran\n"


def test_a_reboot_job_runs_once_however_often_the_engine_starts(run, tmp_path):
    for _ in range(2):
        run(f"HOME={tmp_path}\n@reboot echo up >> boots\n")
    assert (tmp_path / "boots").read_text() == "up\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_a_system_job_runs_as_its_user_even_one_with_no_home(run):
    text = '0 12 * * * nobody test "$(id -un) $LOGNAME" = "nobody nobody"\n'
    assert run(text, system=True) == ["succeeded"]


def test_output_is_mailed_until_mailto_is_emptied(run, write, monkeypatch):
    folder = write({"bin/sendmail": '#!/bin/sh\ncat >> "$0.box"\n'}) / "bin"
    (folder / "sendmail").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    run('MAILTO=ops@example.invalid\n0 12 * * * echo loud\nMAILTO=""\n0 12 * * * echo quiet\n')
    mail = (folder / "sendmail.box").read_text()
    assert mail.count("To: ops@example.invalid") == 1
    assert mail.endswith("\nloud\n")


def test_with_dash_n_only_a_failure_is_mailed(run, write, monkeypatch):
    folder = write({"bin/sendmail": '#!/bin/sh\ncat >> "$0.box"\n'}) / "bin"
    (folder / "sendmail").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    states = run("MAILTO=root\n0 12 * * * -n echo fine\n0 12 * * * -n\techo broken; exit 1\n")
    mail = (folder / "sendmail.box").read_text()
    assert sorted(states) == ["failed", "succeeded"]
    assert (mail.count("To: root"), mail.endswith("\nbroken\n")) == (1, True)
