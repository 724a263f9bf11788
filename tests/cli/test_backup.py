"""A file is only ever replaced by a whole export."""

import errno
import io
import shutil
from pathlib import Path

import pytest

from rhythms import DatabaseError, NotFound


@pytest.fixture
def backup(rhythms, folder):
    """A good backup, which the test must leave as it is."""
    rhythms("apply")
    assert rhythms("export", "good.jsonl").status == 0
    file = folder / "good.jsonl"
    content = file.read_bytes()
    yield file
    assert file.read_bytes() == content


def test_a_missing_database_is_not_exported(rhythms, folder, backup):
    shutil.rmtree(folder / ".rhythms")
    for where in (backup, "-"):
        result = rhythms("export", where)
        assert (result.status, result.out) == (1, "")
        assert "there is no file" in result.err
    assert not (folder / ".rhythms").exists()


def test_a_database_without_the_deployment_is_not_exported(
    rhythms, backup, any_database, make_engine
):
    assert rhythms("export", backup, "--db", any_database).status == 1
    make_engine(database=any_database, deployment="other").emit("ping")
    result = rhythms("export", backup, "--db", any_database)
    assert (result.status, 'no deployment "jobs"' in result.err) == (1, True)
    with pytest.raises(NotFound, match='no deployment "jobs"'):
        next(make_engine(database=any_database, deployment="jobs").export())


def test_an_export_that_fails_half_way_leaves_nothing(rhythms, folder, backup, monkeypatch):
    def lost(*_):
        raise DatabaseError("the connection is lost")

    before = sorted(folder.iterdir())
    monkeypatch.setattr("rhythms.store.backup._readable", lost)
    assert "the connection is lost" in rhythms("export", backup).err
    assert sorted(folder.iterdir()) == before


def test_an_export_does_not_replace_its_own_database(rhythms, jobs):
    jobs.apply()
    assert "is the database itself" in rhythms("export", jobs.database).err
    assert rhythms("show", "pulse").status == 0


def test_init_on_a_full_disk_leaves_no_half_of_a_file(rhythms, monkeypatch):
    class Full(io.TextIOWrapper):
        def write(self, text):
            super().write(text[:9])
            raise OSError(errno.ENOSPC, "No space left on device")

    real_open = Path.open

    def open_on_full_disk(path, mode="r", **options):
        return Full(real_open(path, "xb")) if mode == "x" else real_open(path, mode, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", open_on_full_disk)
        assert "No space left" in rhythms("init").err
    assert list(Path().iterdir()) == []
