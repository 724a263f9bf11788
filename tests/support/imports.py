"""Imports for tests, at a fixed instant."""

from datetime import UTC, datetime

from rhythms.deployment.importers.crontab import read_crontab
from rhythms.deployment.importers.importing import import_jobs

NOW = datetime(2027, 1, 4, 12, tzinfo=UTC)


def import_crontab(text, folder, system=False):
    content = text if isinstance(text, bytes) else text.encode()
    return import_jobs(read_crontab(content, system=system), folder, NOW)


def differences(job):
    """The fires that only the old scheduler has, and those that only Rhythms has, as text."""
    sides = job.comparison.only_before, job.comparison.only_now
    return [[f"{each:%Y-%m-%d %H:%M}" for each in side] for side in sides]
