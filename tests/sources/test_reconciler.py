"""Restarts and replicas, on both databases."""

import random
import shutil
from datetime import timedelta

import pytest

from rhythms import Warn
from rhythms.sources import Bundles
from tests.sources.samples import Folder, bundle, day, scanned


@pytest.fixture
def database(any_database):
    return any_database


@pytest.fixture
def boot(make_engine, monkeypatch, folder):
    def boot(host="one", folder=folder, **options):
        monkeypatch.setenv("RHYTHMS_HOST", host)
        engine = make_engine()
        engine.add_source(Bundles("evidence", folder, **options))
        engine.run_until_idle()
        return engine

    return boot


@pytest.fixture
def elsewhere(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    return Folder(tmp_path / "elsewhere")


def test_a_file_that_went_while_the_engine_was_down_never_fires(boot, folder, clock):
    folder.write("one.json", bundle(a=1))
    folder.write("two.json", bundle(b=1))
    boot().stop()
    (folder / "one.json").unlink()
    clock.advance("2d")
    assert [each.state for each in boot().deadlines.list(pending=False)] == ["fired"]


def test_a_file_that_is_half_written_at_boot_keeps_its_share_of_a_source(boot, folder):
    folder.write("one.json", bundle(a=1, both=9))
    folder.write("two.json", bundle(b=2, both=3))
    boot().stop()
    folder.write("one.json", "{")
    folder.write("two.json", bundle(both=4))
    engine = boot()
    assert scanned(engine) == {"a": 1, "both": 9}
    (folder / "one.json").unlink()
    assert scanned(engine) == {"both": 4}


def test_a_claim_falls_back_to_a_file_that_cannot_be_read_just_now(boot, folder):
    folder.write("one.json", bundle(a=9))
    folder.write("two.json", bundle(a=3))
    options = {"min_interval": "1h", "warn": Warn(["1d"], "claim.expiring")}
    boot(**options).stop()
    (folder / "one.json").unlink()
    folder.write("two.json", "{")
    [left] = boot(**options).deadlines.list()
    assert (left.next_fire_at, left.payload["expires_at"]) == (day(2), day(3).isoformat())
    assert left.min_interval == timedelta(hours=1)


def test_a_host_never_cancels_a_file_that_it_did_not_see(boot, folder, elsewhere):
    folder.write("one.json", bundle(a=1))
    elsewhere.write("two.json", bundle(b=2))
    one, two = boot(), boot("two", elsewhere)
    assert scanned(two) == {"a": 1, "b": 2}
    elsewhere.write("one.json", "{")
    two.run_until_idle()
    (elsewhere / "one.json").unlink()
    (elsewhere / "two.json").unlink()
    assert scanned(two) == scanned(one) == {"a": 1}


def test_a_process_with_no_access_to_the_folder_cancels_nothing(boot, folder, tmp_path):
    folder.write("one.json", bundle(a=1))
    boot()
    assert scanned(boot(folder=tmp_path / "unmounted")) == {"a": 1}


def test_a_host_that_replaces_another_takes_over_the_files_that_it_sees(boot, folder):
    folder.write("one.json", bundle(a=1))
    boot().stop()
    engine = boot("two")
    (folder / "one.json").unlink()
    assert scanned(engine) == {}


def test_a_host_that_still_has_its_copy_arms_it_again(boot, folder, elsewhere, clock):
    folder.write("one.json", bundle(a=1))
    shutil.copy(folder / "one.json", elsewhere)
    one, two = boot(), boot("two", elsewhere)
    (elsewhere / "one.json").unlink()
    two.run_until_idle()
    clock.advance("30s")
    assert scanned(one) == scanned(two) == {"a": 1}


def test_a_host_that_slept_through_a_files_absence_has_still_seen_it(boot, folder, clock):
    folder.write("one.json", bundle(a=1))
    one, two = boot(), boot("two")
    (folder / "one.json").unlink()
    one.run_until_idle()
    folder.write("one.json", bundle(a=1))
    one.run_until_idle()
    clock.advance("30s")
    two.run_until_idle()
    (folder / "one.json").unlink()
    assert scanned(two) == {}


def test_new_options_reach_deadlines_that_are_already_armed(boot, folder):
    folder.write("one.json", bundle(a=1))
    boot().stop()
    assert [each.signal for each in boot(signal="stale").deadlines.list()] == ["stale"]


def test_replicas_fire_a_claim_once(boot, folder):
    folder.write("one.json", bundle(a=1))
    engines, received = [boot(), boot("two")], []
    for engine in engines:
        engine.on("claim.expired", name="record")(received.append)
    for engine in engines:
        engine.run_until(day(2))
    assert len(received) == 1


def test_after_any_edits_the_deadlines_are_those_of_each_files_last_good_content(boot, folder):
    dice, good = random.Random(5), {}
    engines = [boot(), boot()]
    for _ in range(60):
        name, roll = f"{dice.choice(['', 'in/'])}{dice.randrange(2)}.json", dice.random()
        if roll < 0.5:
            good[name] = {claim: dice.randint(1, 9) for claim in dice.sample("abcd", 2)}
            folder.write(name, bundle(**good[name]))
        elif roll < 0.7:
            folder.write(name, "{")
        elif roll < 0.9:
            (folder / name).unlink(missing_ok=True)
            good.pop(name, None)
        else:
            dice.choice(engines).stop()
        pairs = sorted(pair for claims in good.values() for pair in claims.items())
        dice.shuffle(engines)
        engines[0].run_until_idle()
        assert scanned(engines[1]) == dict(pairs)
