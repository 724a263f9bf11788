"""Timers and services, held against systemd-analyze where the host has it."""

import shutil
import subprocess
from datetime import timedelta
from pathlib import Path

import pytest

from rhythms.deployment.importers.importing import import_jobs
from rhythms.deployment.importers.systemd_timers import read_timers
from rhythms.deployment.importers.systemd_units import time_span
from tests.support.imports import NOW, differences

needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
DAILY = "OnCalendar=14:00"


@pytest.fixture
def run_import(write, tmp_path):
    def run_import(timer=DAILY, service="ExecStart=/bin/true", files=None, name="job.timer"):
        units = {"job.timer": f"[Timer]\n{timer}\n", "job.service": f"[Service]\n{service}\n"}
        found = read_timers([write(files or units) / name], "Europe/Berlin")
        return import_jobs(found, tmp_path / "jobs", NOW)

    return run_import


@needs_systemd
@pytest.mark.parametrize(
    ("timer", "fires"),
    [
        ("OnCalendar=Mon..Fri *-*-* 06:30", 262),
        ("OnCalendar=*-*~03 09:00 Asia/Tokyo", 12),
        ("OnCalendar=daily\nOnCalendar=\nOnCalendar=monthly\nOnCalendar=quarterly", 12),
        ("OnCalendar=0/6:00 UTC", 1464),
    ],
)
def test_a_year_of_fire_times_is_systemds(run_import, timer, fires):
    [job] = run_import(timer).jobs
    assert (job.comparison.fires, differences(job)) == (fires, [[], []])


@needs_systemd
def test_a_time_that_the_clocks_skip_is_listed(run_import):
    [job] = run_import("OnCalendar=02:30").jobs
    assert differences(job) == [[], ["2027-03-28 01:00"]]


@needs_systemd
@pytest.mark.parametrize("span", ["90", "1h 30min", "2 h", "1.5d", "55s500ms", "1y 12month", "1M"])
def test_a_time_span_is_systemds(span):
    printed = subprocess.check_output(["systemd-analyze", "timespan", span], text=True)
    assert time_span("", span) == timedelta(microseconds=int(printed.split("\n")[1].split()[-1]))


def test_a_command_sees_what_it_saw_under_systemd(run_import, start, tmp_path):
    (tmp_path / "env").write_text(
        "# it's here\nB = \"two\nlines \\$\" \nC=plain\\ 'text' \nA=won\n"
    )
    (tmp_path / "show").write_text('#!/bin/sh\nprintf "[%s]" "$@" "$C" >> seen\n')
    (tmp_path / "show").chmod(0o755)
    service = f"""
        Type=oneshot
        WorkingDirectory={tmp_path}
        Environment=A=lost "MANY=x 'y z' *" ONE=a\\sb
        EnvironmentFile={tmp_path}/env
        ExecStartPre=-false
        ExecStart={tmp_path}/show $MANY ${{ONE}} ${{A}}-${{B}} \\
        # between
          "100%% {{{{ signal }}}}" $$A a$A > %n \\; ''
    """
    report = run_import(service=service)
    start().run_until(NOW + timedelta(hours=1))
    assert (tmp_path / "seen").read_text() == (
        "[x][y z][*][a b][won-two\nlines $][100% {{ signal }}][$A][a$A][>][job.service][;][]"
        "[plain 'text']"
    )
    assert Path(report.jobs[0].path).stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(("persistent", "runs"), [("yes", 1), ("false", 0)])
def test_only_a_persistent_timer_catches_up(run_import, start, persistent, runs):
    run_import(f"{DAILY}\nPersistent={persistent}\nRandomizedDelaySec=5min")
    engine = start()
    engine.clock.advance("3d")
    engine.run_until_idle()
    assert len(engine.deliveries.list()) == runs
    assert engine.rhythms.get("job").jitter == timedelta(minutes=5)


@pytest.mark.parametrize("key", ["OnUnitActiveSec", "OnUnitInactiveSec"])
def test_a_monotonic_timer_runs_after_boot_and_then_at_its_interval(
    run_import, start, tmp_path, key
):
    run_import(f"OnBootSec=10min\n{key}=1h", f"ExecStart=/bin/sh -c 'echo >> {tmp_path}/runs'")
    engine = start()
    for minutes, runs in (9, 0), (10, 1), (75, 2):
        engine.run_until(NOW + timedelta(minutes=minutes))
        assert len(b"".join(each.read_bytes() for each in tmp_path.glob("runs"))) == runs
    assert engine.rhythms.get("job").schedule.anchor == (
        "last_run" if key == "OnUnitActiveSec" else "last_end"
    )


@pytest.mark.parametrize("enabled", [True, False])
def test_an_installed_instance_has_its_drop_ins_and_its_state(run_import, tmp_path, enabled):
    lib, etc = "usr/lib/systemd/system", "etc/systemd/system"
    files = {
        f"{lib}/dump@.timer": "[Timer]\nOnCalendar=daily\n",
        f"{lib}/dump@.service": "[Service]\nUser=nobody\nExecStart=/bin/dump %i\n",
        f"{etc}/dump@.timer.d/override.conf": "[Timer]\nOnCalendar=\nOnCalendar=weekly\n",
    }
    files |= {f"{etc}/timers.target.wants/dump@main.timer": ""} if enabled else {}
    [job] = run_import(files=files, name=f"{lib}/dump@main.timer").jobs
    assert (job.name, job.paused) == ("dump@main", not enabled)
    for part in "on_calendar: weekly", "run: /bin/dump main", "user: nobody":
        assert part in Path(job.path).read_text()


def test_settings_that_are_not_carried_over_are_listed_without_their_values(run_import):
    service = "ExecStart=/bin/sync --token=hunter2hunter2\nNice=19\nSetCredential=db:swordfish"
    report = run_import(f"{DAILY}\nWakeSystem=true\nAccuracySec=1h", service)
    lists = [each.message for each in report.warnings if "not carried over" in each.message]
    assert [each.partition(": ")[2] for each in lists] == ["WakeSystem", "Nice, SetCredential"]
    assert "hunter2" not in repr(report)
    assert Path(report.jobs[0].path).stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("timer", "service", "cause"),
    [
        (DAILY, "DynamicUser=yes\nExecStart=/bin/true", "DynamicUser"),
        (DAILY, "ExecStart=/bin/echo 'open", "not closed"),
        (DAILY, "ExecStart=/bin/date +%F", "specifier"),
        ("OnCalendar=someday", "ExecStart=/bin/true", "someday"),
        ("OnUnitActiveSec=5 fortnights", "ExecStart=/bin/true", "no time span"),
        (f"{DAILY}\nUnit=other.service", "", "no other.service"),
    ],
)
def test_a_timer_that_cannot_be_carried_over_is_left_out(run_import, timer, service, cause):
    report = run_import(timer, service)
    assert (report.jobs[0].outcome, cause in report.warnings[0].message) == ("left out", True)
