"""A nightly backup, with an alert when it fails."""

import shutil
import tarfile
from datetime import UTC, datetime

import pytest


def morning(day):
    return datetime(2027, 1, day, 8, tzinfo=UTC)


@pytest.fixture
def folder(example, monkeypatch):
    monkeypatch.delenv("BACKUP_SOURCE", raising=False)
    return example("backup")


def archives(folder):
    return sorted(each.name for each in (folder / "backups").iterdir())


def test_each_night_makes_an_archive_and_the_last_14_are_kept(boot, folder, discord):
    boot(folder).run_until(morning(20))
    assert archives(folder) == [f"2027-01-{day:02}.tar.gz" for day in range(7, 21)]
    with tarfile.open(folder / "backups/2027-01-20.tar.gz") as archive:
        assert archive.extractfile("./notes.txt").read() == (folder / "data/notes.txt").read_bytes()
    assert discord.contents == []


def test_a_failure_is_tried_again_and_then_reported_once(boot, folder, discord):
    engine = boot(folder)
    engine.run_until(morning(5))
    shutil.rmtree(folder / "data")
    engine.run_until(morning(6))
    (alert,) = discord.contents
    assert alert.startswith("The backup of Wednesday failed at archive: exited with status")
    assert "data" in alert
    (run,) = engine.deliveries.list("failed")
    assert [e.kind for e in engine.deliveries.journal(run.id)].count("step_failed") == 3
    assert archives(folder) == ["2027-01-05.tar.gz"]


def test_nights_when_the_machine_was_off_are_made_up_for_once(boot, folder, clock):
    boot(folder)
    clock.set(morning(8))
    boot(folder)
    assert archives(folder) == ["2027-01-08.tar.gz"]
