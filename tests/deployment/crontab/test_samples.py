"""Each public sample reads as the README beside it says."""

import os
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

import pytest

from rhythms.deployment import Deployment
from rhythms.deployment.crontab import load_crontabs
from rhythms.deployment.crontab.translation import Translator
from rhythms.deployment.files import read_text
from tests.support.imports import import_crontab

DATA = os.environ.get("RHYTHMS_TEST_DATA")
pytestmark = pytest.mark.skipif(not DATA, reason="RHYTHMS_TEST_DATA names no folder of samples")

SYSTEM = (3, 4, 8)
JOBS = {1: 5, 2: 3, 3: 4, 4: 5, 5: 5, 6: 5, 7: 9, 8: 2, 9: 2, 10: 2, 12: 6, 13: 4}


def path(number):
    [found] = Path(DATA, "crontabs").glob(f"{number:02}-*")
    return found


class Sample:
    def __init__(self, number):
        translator = Translator(system=number in SYSTEM, here=False)
        translated = translator.translate(read_text(path(number), "tab"), "tab")
        self.workflows = [each.workflow for each in translated]
        self.steps = [workflow.steps[0] for workflow in self.workflows]
        self.commands = [step.run for step in self.steps]
        self.problems = {each.line: each.message for each in translator.problems}
        self.warnings = {each.line: each.message for each in translator.warnings}

    def ticks(self, index, form, count=3):
        """The job's first ticks of 2027, in winter, when Lisbon keeps UTC."""
        schedule = self.workflows[index].rhythm().schedule
        ticks = schedule.occurrences(datetime(2027, 1, 1, tzinfo=UTC))
        return [f"{tick:{form}}" for tick in islice(ticks, count)]


@pytest.mark.parametrize(("number", "jobs"), JOBS.items())
def test_an_import_gives_the_workflows_that_would_run(number, jobs, tmp_path, workspace):
    sample = Sample(number)
    assert (len(sample.workflows), sample.problems) == (jobs, {})
    import_crontab(path(number).read_bytes(), tmp_path, system=number in SYSTEM)
    loaded = Deployment.open(tmp_path).load(workspace)
    assert loaded.declarations.problems == []
    assert loaded.workflows == sorted(sample.workflows, key=lambda each: f"{each.name}.yaml")


def test_comments_and_indentation():
    assert Sample(1).commands[:3] == [
        "env DISPLAY=:0 echo wallpaper",
        'echo "$HOME" ~/notes >/dev/null 2>&1',
        "echo stretch # tag:health",
    ]


def test_variables_by_position():
    steps = Sample(2).steps
    assert [step.env["STAGE"] for step in steps] == ["one", "two", "two"]
    seen = [steps[0].env[name] for name in ("PADDED", "SINGLE", "EXTRA", "NOTE")]
    assert seen == ["  two spaces  ", "a b", "$HOME/bin:$PATH", "value # kept"]
    assert [step.mailto for step in steps] == ["ops@example.invalid", None, None]
    assert (steps[2].run, steps[2].shell) == ("MODE=fast printenv MODE", "/bin/bash")


def test_the_user_column_among_tabs():
    sample = Sample(3)
    assert [step.user for step in sample.steps] == ["root", "root", "daemon", "nobody"]
    assert sample.commands[1] == "test -x /nonexistent/helper || { cd / && echo daily; }"
    assert sample.ticks(2, "%a %H:%M", 1) == ["Sun 05:41"]


def test_a_packages_file():
    sample = Sample(4)
    assert sample.ticks(0, "%M", 7) == ["03", "13", "23", "33", "43", "53", "03"]
    assert sample.ticks(1, "%M") == ["07", "37", "07"]
    assert (sample.workflows[2].on, sample.steps[2].user) == (("rhythms.booted",), "nobody")
    assert "-a \\! -d" in sample.commands[3]
    assert "systemd" in sample.warnings[5]


def test_percent_signs():
    sample = Sample(5)
    assert sample.commands == [
        'echo "dump-$(date +%Y%m%d)"',
        '[ "$(date +%d)" -le 7 ] && echo first-saturday',
        "cat",
        "echo $(( 17 % 5 ))",
        'echo "stamp-$(date +',
    ]
    assert sample.steps[2].stdin == "alpha\nbeta\n"
    assert list(sample.warnings) == [5]


def test_zones():
    sample = Sample(6)
    zones = [workflow.rhythm().schedule.timezone for workflow in sample.workflows]
    assert zones == ["Europe/Lisbon", "Europe/Berlin", *["America/New_York"] * 2, "Asia/Calcutta"]
    assert sample.steps[3].env["TZ"] == "Asia/Tokyo"
    assert sample.ticks(4, "%H:%M", 1) == ["04:30"]
    assert "Debian 12's cron ignores CRON_TZ" in sample.warnings[2]


def test_macros():
    sample = Sample(7)
    assert sample.workflows[0].rhythm() is None
    assert "first_since_host_boot" in sample.steps[0].if_
    assert [sample.ticks(index, "%a %F %H:%M", 1)[0] for index in range(1, 8)] == [
        *("Fri 2027-01-01 01:00", "Sat 2027-01-02 00:00", "Sun 2027-01-03 00:00"),
        *("Mon 2027-02-01 00:00", "Sat 2028-01-01 00:00", "Sat 2028-01-01 00:00"),
        "Sat 2027-01-02 00:00",
    ]
    assert sample.workflows[8].name == f"{sample.workflows[7].name}-2"


def test_a_containers_file_needs_the_system_option(workspace):
    assert Sample(8).commands[0] == "/bin/sh -c 'cd /tmp && echo größe' >>/dev/stdout 2>&1"
    loaded = load_crontabs([path(8)], system=False, workspace=workspace)[0]
    assert loaded.workflows == []
    assert ["--system" in each.message for each in loaded.declarations.problems] == [True, True]


def test_line_ends():
    windows = Sample(9)
    assert (windows.steps[0].env, windows.commands[1]) == ({"GREETING": "hello"}, "echo nightly")
    assert Sample(10).commands == ["echo first", "echo last"]


def test_more_than_five_fields_are_never_guessed():
    sample = Sample(11)
    assert sample.commands == ["echo plain", "echo macro"]
    assert list(sample.problems) == [1, 2]
    assert "seconds: true" in sample.problems[1]


def test_day_fields():
    sample = Sample(12)
    assert [sample.ticks(index, "%a %d %b") for index in range(6)] == [
        ["Fri 01 Jan", "Mon 04 Jan", "Mon 11 Jan"],
        ["Mon 11 Jan", "Mon 25 Jan", "Mon 01 Feb"],
        ["Fri 01 Jan", "Sat 02 Jan", "Sun 03 Jan"],
        ["Mon 01 Feb", "Mon 08 Feb", "Mon 15 Feb"],
        ["Fri 01 Jan", "Mon 04 Jan", "Tue 05 Jan"],
        ["Fri 01 Jan", "Sat 02 Jan", "Sun 03 Jan"],
    ]
    assert sample.ticks(5, "%a", 4)[3] == "Fri"


def test_wrappers_are_kept_and_their_settings_suggested(tmp_path):
    assert Sample(13).commands[1] == "timeout 30m echo bounded"
    warnings = import_crontab(path(13).read_bytes(), tmp_path).warnings
    advice = {each.line: each.message for each in warnings}
    for line, setting in {2: "overlap: skip", 3: '"timeout"', 4: "jitter", 5: "L as"}.items():
        assert setting in advice[line]


def test_every_bad_line_in_one_pass():
    sample = Sample(14)
    assert sample.commands == ["echo good-first", "echo good-last"]
    causes = ["step", '"60"', "never fires", "five time", "quotes", "export", "no command", "wraps"]
    assert list(sample.problems) == list(range(2, 10))
    for line, cause in enumerate(causes, 2):
        assert cause in sample.problems[line]


def test_an_anacrontab_is_recognised():
    sample = Sample(15)
    assert sample.workflows == []
    assert ["anacrontab" in message for message in sample.problems.values()] == [True] * 3
