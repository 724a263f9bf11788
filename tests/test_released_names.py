"""Every import path and name that the documentation of 0.1.0 shows still works."""

import os
import subprocess
import sys
from importlib import import_module
from operator import attrgetter

import pytest

from rhythms import Engine

NAMES = {
    "rhythms": """AnyOf At Between Clock ConfigurationError Conflict Cron Cue DatabaseError Deadline
        DeadlineStatus DeliveryStatus Engine Every Except GiveUp Health InvalidInput ManualClock
        NotFound Period Receptors Retry Rhythm RhythmStatus RhythmsError Rrule RunRecord Schedule
        ScheduleError ScheduledJob Signal Snooze Step Sun SystemClock Warn Workflow tick_id""",
    "rhythms.actions.action": "Action ActionFailed Context Result",
    "rhythms.actions.fields": "Setting",
    "rhythms.actions.process": "Ending Process",
    "rhythms.app.simulation": "simulate",
    "rhythms.calendars": "AnyOf Between Except Rrule Sun schedule_from_json schedule_from_keys",
    "rhythms.cli": "invoke",
    "rhythms.integrations.celery": "adopt_beat_schedule send_task_on",
    "rhythms.integrations.mcp": "serve",
    "rhythms.model.deadline": "Deadline",
    "rhythms.schedule": """At Cron Every Micros Period RunRecord Schedule ScheduleError ScheduledJob
        schedule_from_json""",
    "rhythms.sources": "Bundles Certificates Command FlowRuns Reading Registry Source",
    "rhythms.web": "Access create_app",
    "rhythms.workflows.journal": "summarize",
}

OPERATIONS = """emit health apply reload start stop close run_until run_until_idle export restore
    rhythms.put rhythms.put_many rhythms.get rhythms.list rhythms.upcoming rhythms.count
    rhythms.history rhythms.pause rhythms.resume rhythms.retime rhythms.reset rhythms.run_now
    rhythms.backfill rhythms.remove deadlines.arm deadlines.arm_many deadlines.arm_bundle
    deadlines.cancel deadlines.cancel_bundle deadlines.get deadlines.list deadlines.upcoming
    deadlines.count signals.get signals.list deliveries.get deliveries.list deliveries.count
    deliveries.journal deliveries.retry deliveries.cancel receptors.list receptors.remove"""
NOT_AWAITABLE = "from_deployment on scheduled include add_source run clock.now"

DJANGO_PROGRAM = """
import django
from django.conf import settings

settings.configure(
    INSTALLED_APPS=[
        "django.contrib.auth", "django.contrib.contenttypes", "rhythms.integrations.django"
    ],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
)
django.setup()

from rhythms.integrations.django import engine
from rhythms.integrations.django.testing import manual_time
from rhythms.integrations.django.urls import urlpatterns
"""


@pytest.mark.parametrize("module", NAMES)
def test_a_module_has_the_names_that_were_shown(module):
    found = import_module(module)
    assert [name for name in NAMES[module].split() if not hasattr(found, name)] == []


def test_an_engine_has_the_methods_that_were_shown():
    engine = Engine(":memory:")
    awaitable = [f"aio.{name}" for name in OPERATIONS.split()]
    for name in [*OPERATIONS.split(), *awaitable, *NOT_AWAITABLE.split()]:
        assert callable(attrgetter(name)(engine)), name


def test_a_django_project_has_the_names_that_were_shown():
    # Django can be set up only once in a process.
    environment = {k: v for k, v in os.environ.items() if k != "DJANGO_SETTINGS_MODULE"}
    subprocess.run([sys.executable, "-c", DJANGO_PROGRAM], env=environment, check=True)
