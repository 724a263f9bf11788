from dataclasses import replace

import pytest

from rhythms.schedule import At, Cron, Every, ScheduledJob, ScheduleError
from tests.schedule.agreement import TINY, utc

CREATED = utc("2027-01-01")


def test_a_job_is_overdue_from_its_next_occurrence_until_it_runs():
    job, six = ScheduledJob(Cron("0 6 * * *"), created_at=CREATED), utc("2027-01-01 06:00")
    assert job.next_occurrence() == six
    assert not job.is_overdue(six - TINY)
    assert job.is_overdue(six)
    assert not replace(job, enabled=False).is_overdue(six)
    assert not replace(job, last_run_at=six).is_overdue(six)


def test_misses_lie_strictly_between_the_last_run_and_now():
    job = ScheduledJob(Every("1h"), CREATED, last_run_at=utc("2027-01-02"))
    assert job.missed_count(utc("2027-01-02 03:00")) == 2
    assert job.missed_count(utc("2027-01-02 03:00") + TINY) == 3
    assert job.missed_count(CREATED) == 0


def test_a_one_time_job_that_has_passed_is_overdue_until_it_runs():
    job = ScheduledJob(At(utc("2026-12-31")), CREATED)
    assert job.is_overdue(CREATED)
    assert not replace(job, last_run_at=CREATED).is_overdue(CREATED)
    assert not ScheduledJob(At(utc("2027-01-02")), CREATED).is_overdue(CREATED)


def test_a_naive_instant_is_refused_when_the_job_is_made():
    with pytest.raises(ScheduleError, match="naive"):
        ScheduledJob(Every(60), CREATED, last_run_at=CREATED.replace(tzinfo=None))
