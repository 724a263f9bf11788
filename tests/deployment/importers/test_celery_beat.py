"""The real django-celery-beat, in a process of its own, as Django is set up only once in each."""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not find_spec("django_celery_beat"), reason="is not installed")


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    module, folder = "tests.deployment.importers.beat_project", tmp_path_factory.mktemp("jobs")
    command = [sys.executable, "-m", module, folder]
    return json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[3]))


def test_each_kind_of_row_has_beats_own_fire_times(result):
    compared = {job["name"]: job["comparison"] for job in result["jobs"] if job["comparison"]}
    assert {name: each["fires"] for name, each in compared.items()} == {
        "first-monday": 12,
        "season": 10,
        "interval": 878,
        "overdue": 878,
        "once": 1,
        "clocked": 1,
        **dict.fromkeys(
            ["york", "routed", "disabled", "sunset", "twilight", "digest", "daily"], 366
        ),
    }
    differing = {name: e for name, e in compared.items() if e["only_before"] or e["only_now"]}
    # Beat's ten hours are nine across the change to summer time.
    assert list(differing) == ["interval", "overdue"]
    assert differing["interval"]["only_before"][0] == "2027-03-28T06:00:00+00:00"
    assert differing["interval"]["only_now"][0] == "2027-03-28T07:00:00+00:00"


def test_rows_that_are_over_or_at_fault_are_told_apart(result):
    assert {job["name"]: job["outcome"] for job in result["jobs"] if not job["path"]} == {
        "expired": "finished",
        "sent": "finished",
        "late": "left out",
        "broken": "left out",
        "typo": "left out",
    }
    overdue = [each["file"] for each in result["warnings"] if "overdue" in each["message"]]
    assert overdue == ["late", "overdue"]


def test_tasks_are_sent_as_beat_sent_them(result):
    assert sorted(each["task"] for each in result["sent"]["celery"]) == [
        *(
            "daily",
            "interval",
            "interval",
            "once",
            "overdue",
            "overdue",
            "sunset",
            "twilight",
            "york",
        )
    ]
    [digest], [routed] = result["sent"]["mail"], result["sent"]["chores"]
    assert digest["arguments"] == [["{{ a }}", 1], {"token": "correct-horse"}]
    assert (digest["priority"], digest["tenant"], digest["periodic_task_name"]) == (3, 7, "digest")
    assert digest["expires"]
    assert routed["timelimit"] == [30, None]


def test_a_row_on_which_beat_would_fail_later_is_imported_and_said_to_be_uncompared(result):
    [north] = [job for job in result["jobs"] if job["name"] == "north"]
    assert (north["written"], north["comparison"]) == (True, None)
    assert [w["file"] for w in result["warnings"] if "not compared" in w["message"]] == ["north"]


def test_the_tables_are_only_read_and_no_argument_is_reported(result):
    assert result["unchanged"]
    assert "horse" not in json.dumps([result["jobs"], result["warnings"]])
