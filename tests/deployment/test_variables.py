"""`${NAME}` in a schedule."""

from contextlib import closing

import pytest

from rhythms import Cron, Engine
from rhythms.deployment import Deployment

STEPS = "steps: [{name: a, run: 'echo ${OTHER}'}]"
WORKFLOW = {"workflows/a.yaml": f"name: a\nschedule: ${{WHEN}}\n{STEPS}"}


def test_any_key_of_a_schedule_is_resolved(load, monkeypatch):
    values = {"WHEN": "0 0 6 * * *", "SIX": "true", "ZONE": "Berlin", "OFF": "DE", "LATE": "5m"}
    for name, value in values.items():
        monkeypatch.setenv(name, value)
    keys = 'cron: "${WHEN}", seconds: "${SIX}", timezone: "Europe/${ZONE}", jitter: "${LATE}"'
    loaded = load(
        {
            "rhythms/b.yaml": f'{{name: b, {keys}, except: {{holidays: ["${{OFF}}"]}}}}',
            "workflows/a.yaml": f"name: a\nschedule: {{{keys}}}\n{STEPS}",
        }
    )
    template, own = loaded.declarations.rhythms
    assert own.schedule == template.schedule.schedule
    assert own.schedule == Cron("0 0 6 * * *", "Europe/Berlin", seconds=True)
    assert (template.schedule.holidays, own.jitter) == (("DE",), "5m")


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("WHEN", "", "WHEN is not set"),
        ("WHEN", "0 25 * * *", 'the hour "25" is out of range'),
        ("API_TOKEN", "hunter2", "API_TOKEN is a secret"),
        ("WHEN", "postgresql://me:hunter2@host/name", "WHEN is a secret"),
    ],
)
def test_a_variable_that_cannot_be_used_is_refused_at_its_line(
    load, monkeypatch, name, value, message
):
    monkeypatch.setenv(name, value)
    keys = f"name: a\n{STEPS}\nschedule:\n  catchup: all\n  cron: ${{{name}}}"
    (problem,) = load({"workflows/a.yaml": keys}).declarations.problems
    assert (problem.line, message in problem.message) == (5, True)
    assert "hunter2" not in problem.message


def test_only_a_schedules_variables_count_as_a_change(write):
    deployment = Deployment.open(write(WORKFLOW))

    def fingerprint(variables):
        write({".env": variables})
        return deployment.fingerprint()

    first = fingerprint("WHEN=@daily\nOTHER=1")
    assert first == fingerprint("WHEN=@daily\nOTHER=2") != fingerprint("WHEN=@hourly\nOTHER=1")


@pytest.mark.parametrize("files", [WORKFLOW, {"rhythms/a.yaml": "name: a\ncron: ${WHEN}"}])
def test_a_changed_value_is_a_changed_template(write, clock, monkeypatch, files):
    folder = write(files)
    for when in "0 6 * * *", "0 7 * * *", "0 6 * * *":
        monkeypatch.setenv("WHEN", when)
        with closing(Engine.from_deployment(folder, clock=clock)) as engine:
            engine.run_until_idle()
            assert engine.rhythms.get("a").schedule == Cron(when, "UTC")
