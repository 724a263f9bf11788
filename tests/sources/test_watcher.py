"""A running engine whose clock stands still, so that only the watcher can cause a scan."""

import shutil

import pytest

from rhythms.sources import Bundles, watcher
from tests.sources.samples import armed, bundle, problems
from tests.support.waiting import wait_until


@pytest.fixture
def no_polling(monkeypatch):
    monkeypatch.setattr(watcher, "POLLING_SHARE", 1e-12)


def follows(engine, **days):
    wait_until(lambda: armed(engine) == days)


@pytest.mark.usefixtures("no_polling")
def test_writes_renames_and_deletions_are_followed(engine, folder):
    engine.add_source(Bundles("evidence", folder))
    with engine:
        folder.write("one.json", bundle(a=1))
        follows(engine, a=1)
        folder.write("new/two.tmp", bundle(b=2))
        (folder / "new/two.tmp").rename(folder / "new/two.json")
        follows(engine, a=1, b=2)
        (folder / "one.json").unlink()
        follows(engine, b=2)


@pytest.mark.usefixtures("no_polling")
def test_a_folder_that_comes_late_is_swapped_or_is_made_again_is_followed(engine, folder):
    engine.add_source(Bundles("evidence", folder / "current"))
    with engine:
        wait_until(lambda: "No such file" in problems(engine))
        for version in (1, 2):
            folder.write(f"v{version}/{version}.json", bundle(a=version))
            (folder / "next").symlink_to(f"v{version}")
            (folder / "next").replace(folder / "current")
            follows(engine, a=version)
        shutil.rmtree(folder / "v2")
        for days in (3, 4, 5):
            folder.write("v2/2.json", bundle(a=days))
            follows(engine, a=days)


def test_a_change_to_a_links_distant_target_is_followed(engine, folder):
    folder.write("../far/one.json", bundle(a=1))
    (folder / "one.json").symlink_to("../far/one.json")
    engine.add_source(Bundles("evidence", folder))
    with engine:
        for days in (2, 3, 4):
            folder.write("../far/one.json", bundle(a=days))
            follows(engine, a=days)


def test_a_system_that_has_run_out_of_watches_is_polled(engine, folder, monkeypatch, caplog):
    def refuse(*arguments, **options):
        raise OSError("OS file watch limit reached")

    monkeypatch.setattr(watcher, "watch", refuse)
    engine.add_source(Bundles("evidence", folder))
    with engine:
        for days in (1, 2, 3):
            folder.write("one.json", bundle(a=days))
            follows(engine, a=days)
    assert caplog.text.count("cannot be watched, so it is polled") == 1
