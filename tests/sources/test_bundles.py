import json
import os
import shutil
from pathlib import Path

import pytest

from rhythms import Warn
from rhythms.sources import Bundles, file_source
from tests.sources.samples import bundle, day, problems, scanned


@pytest.fixture
def engine(engine, folder):
    engine.add_source(Bundles("evidence", folder))
    return engine


def test_deadlines_follow_the_files(engine, folder):
    folder.write("one.json", bundle(a=1, b=2))
    folder.write("deep/er/TWO.JSON", bundle("other", c=3))
    assert scanned(engine) == {"a": 1, "b": 2, "c": 3}
    folder.write("one.json", bundle(a=4))
    assert scanned(engine) == {"a": 4, "c": 3}
    shutil.rmtree(folder / "deep")
    assert scanned(engine) == {"a": 4}
    assert engine.health().healthy


def test_files_that_share_a_source_add_up_and_the_later_expiry_counts(engine, folder):
    folder.write("one.json", bundle(a=1, both=5))
    folder.write("two.json", bundle(b=2, both=3))
    assert scanned(engine) == {"a": 1, "b": 2, "both": 5}
    (folder / "one.json").unlink()
    assert scanned(engine) == {"b": 2, "both": 3}


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        ("", "only half written"),
        (json.dumps(bundle(a=2))[:50], "only half written"),
        ("{}", '"source" must be text'),
        ("[" * 100_000, "nested too deeply"),
        (b'{"source": "caf\xe9"}', "not UTF-8"),
        (bundle(a="tomorrow"), 'the claim "a": expiresAt'),
    ],
    ids=range(6),
)
def test_a_bad_file_keeps_its_deadlines_and_stops_no_other(engine, folder, content, fault):
    folder.write("one.json", bundle(a=1))
    engine.run_until_idle()
    folder.write("one.json", content)
    folder.write("two.json", bundle("other", b=2))
    assert scanned(engine) == {"a": 1, "b": 2}
    assert f'the source "evidence": {folder / "one.json"}: ' in problems(engine)
    assert fault in problems(engine)
    folder.write("one.json", bundle(a=3))
    assert (scanned(engine), problems(engine)) == ({"a": 3, "b": 2}, "")


def test_a_file_past_the_limit_is_refused_unread(engine, folder):
    folder.write("one.json", bundle(a=1))
    engine.run_until_idle()
    os.truncate(folder / "one.json", 50 * 2**20 + 1)
    assert scanned(engine) == {"a": 1}
    assert "limit of 50 MiB" in problems(engine)


@pytest.mark.parametrize(("owner", "call"), [(Path, "read_bytes"), (os, "scandir"), (os, "stat")])
def test_what_cannot_be_read_keeps_its_deadlines(engine, folder, monkeypatch, owner, call):
    folder.write("locked/one.json", bundle(a=1))
    folder.write("two.json", bundle("other", b=2))
    engine.run_until_idle()
    (folder / "locked/one.json").touch()
    (folder / "two.json").unlink()
    real = getattr(owner, call)

    # Modes do not bind root, which is who runs the tests in a container.
    def refuse(path, *arguments, **options):
        if "/locked" in str(path):
            raise PermissionError(13, "Permission denied")
        return real(path, *arguments, **options)

    monkeypatch.setattr(owner, call, refuse)
    assert scanned(engine) == {"a": 1}
    assert "Permission denied; check its owner and mode" in problems(engine)


def test_a_missing_folder_keeps_its_deadlines_and_they_fire(engine, folder, received):
    folder.write("one.json", bundle(a=1))
    engine.run_until_idle()
    shutil.rmtree(folder)
    engine.run_until(day(2))
    assert len(received) == 1
    assert f"{folder.path}: cannot be read: No such file" in problems(engine)


def test_a_link_whose_target_is_away_keeps_its_deadlines(engine, folder):
    folder.write("../mount/one.json", bundle(a=1))
    (folder / "mounted").symlink_to("../mount")
    assert scanned(engine) == {"a": 1}
    shutil.rmtree(folder / "../mount")
    assert scanned(engine) == {"a": 1}
    (folder / "mounted").unlink()
    assert scanned(engine) == {}


def test_a_volume_that_is_updated_by_swapping_a_link(engine, folder):
    folder.write("..v1/one.json", bundle(a=1, b=1))
    folder.write("..v2/one.json", bundle(a=2))
    (folder / "..data").symlink_to("..v1")
    (folder / "one.json").symlink_to("..data/one.json")
    assert scanned(engine) == {"a": 1, "b": 1}
    (folder / "..next").symlink_to("..v2")
    (folder / "..next").replace(folder / "..data")
    assert scanned(engine) == {"a": 2}


def test_editors_files_pipes_and_loops_are_passed_over(engine, folder):
    for name in (".one.json.swp", "one.json~", "#one.json#", "one.json.tmp", "~$one.json", "4913"):
        folder.write(name, "{")
    (folder / ".#one.json").symlink_to("someone@host.1234")
    (folder / "loop").symlink_to(".")
    os.mkfifo(folder / "pipe.json")
    folder.write("one\n.json", json.dumps(bundle(a=1)).encode("utf-16"))
    assert (scanned(engine), problems(engine)) == ({"a": 1}, "")


def test_a_renamed_file_keeps_its_waiting_delivery(engine, folder):
    @engine.on("claim.expired", retries=3)
    def fail(signal):
        raise OSError

    folder.write("one.json", bundle(a=-1))
    engine.run_until_idle()
    (folder / "one.json").rename(folder / "two.json")
    engine.run_until_idle()
    assert [each.state for each in engine.deliveries.list()] == ["retrying"]


def test_a_read_only_folder_is_byte_for_byte_unchanged(engine, folder, received):
    def contents():
        paths = [folder.path, *folder.path.rglob("*")]
        return {p: (p.stat().st_ctime_ns, p.is_file() and p.read_bytes()) for p in paths}

    folder.write("one.json", bundle(a=1))
    (folder / "one.json").chmod(0o444)
    folder.path.chmod(0o555)
    before = contents()
    engine.run_until(day(2))
    assert (len(received), contents()) == (1, before)


def test_an_unchanged_file_is_not_read_again_but_one_with_its_old_time_is(
    engine, folder, monkeypatch
):
    folder.write("one.json", bundle(a=1))
    before = (folder / "one.json").stat()
    monkeypatch.setattr(file_source, "COARSEST_STAMP_NANOSECONDS", 0)
    engine.run_until_idle()
    with monkeypatch.context() as patch:
        patch.delattr(Path, "read_bytes")
        assert (scanned(engine), problems(engine)) == ({"a": 1}, "")
    while (folder / "one.json").stat().st_ctime_ns == before.st_ctime_ns:
        folder.write("one.json", bundle(a=2))
        os.utime(folder / "one.json", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert scanned(engine) == {"a": 2}


def test_a_time_to_live_that_is_read_every_minute_does_not_move(engine, folder, clock, received):
    claim = {"id": "a", "ttlSeconds": 600, "updatedAt": day(0).isoformat()}
    for minute in range(12):
        folder.write("one.json", {"source": "ci", "claims": [claim], "written": minute})
        engine.run_until_idle()
        clock.advance("1m")
    assert [(each.intended_at - day(0)).seconds for each in received] == [600]


def test_an_expired_bundle_does_not_fire_again_after_pruning(engine, folder, received):
    folder.write("one.json", bundle(a=-30))
    engine.run_until_idle()
    (folder / "one.json").rename(folder / "one.away")
    for week in range(1, 8):
        engine.run_until(day(6 * week))
    assert engine.deliveries.list() == []
    (folder / "one.away").rename(folder / "one.json")
    engine.stop()
    engine.run_until(day(50))
    assert len(received) == 1


def test_a_source_that_flips_between_two_expiries_sends_each_warning_once(make_engine, folder):
    engine, warned = make_engine(), []
    engine.add_source(Bundles("flips", folder, warn=Warn(["30d"], "claim.expiring")))
    engine.on("claim.expiring", name="warn")(warned.append)
    for days in [10, 20] * 5:
        folder.write("one.json", bundle(a=days))
        engine.run_until_idle()
    assert [each.payload["expires_at"] for each in warned] == [day(d).isoformat() for d in (10, 20)]
