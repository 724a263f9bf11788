import json
import os
import threading
from datetime import UTC, datetime
from pathlib import Path

import pytest
import sqlalchemy

from rhythms import InvalidInput
from tests.sources.samples import armed, bundle, day


def test_the_conformance_bundle_expires_when_its_specification_says(engine, received):
    if not (data := os.environ.get("RHYTHMS_TEST_DATA")):
        pytest.skip("RHYTHMS_TEST_DATA does not name the public test data")
    case = json.loads(Path(data, "hachure/conformance/sf-expired-window.json").read_text())
    engine.deadlines.arm_bundle(case["input"])
    engine.run_until_idle()
    assert sorted(signal.intended_at for signal in received) == [
        datetime(2026, 6, 1, tzinfo=UTC),
        datetime(2026, 6, 9, 1, tzinfo=UTC),
    ]


def test_a_claim_fires_with_its_source_run_and_id(engine, received):
    engine.deadlines.arm_bundle(bundle("flow-run:release:r7", tests=1))
    engine.run_until(day(2))
    [signal] = received
    assert signal.name == "claim.expired"
    assert signal.payload == {
        "source": "flow-run:release:r7",
        "run_id": "r7",
        "claim_id": "tests",
        "expires_at": "2027-01-05T12:00:00+00:00",
    }


def test_moved_claims_move_and_vanished_ones_are_cancelled(engine):
    engine.deadlines.arm_bundle(bundle(a=1, b=2))
    engine.deadlines.arm_bundle(bundle("other", c=3))
    engine.deadlines.arm_bundle(json.dumps(bundle(a=5)))
    assert armed(engine) == {"a": 5, "c": 3}


def test_an_invalid_claim_is_reported_and_keeps_its_deadline(engine):
    engine.deadlines.arm_bundle(bundle(a=1, b=2))
    result = engine.deadlines.arm_bundle(bundle(a="soon", b=4))
    assert list(result.invalid) == ["a"]
    assert result.invalid["a"].startswith('expiresAt: "soon" is not a real date')
    assert [engine.deadlines.get(key).at for key in result.keys] == [day(4)]
    assert armed(engine) == {"a": 1, "b": 4}


def test_what_is_no_bundle_changes_nothing(engine):
    engine.deadlines.arm_bundle(bundle(a=1))
    for wrong in ({"source": "ci"}, {"claims": []}, [], '{"source": "ci", "cla'):
        with pytest.raises(InvalidInput):
            engine.deadlines.arm_bundle(wrong)
    assert armed(engine) == {"a": 1}


def test_a_bundle_is_cancelled_in_one_run_or_in_all(engine):
    for run_id in ("r1", "r10", "r2"):
        engine.deadlines.arm_bundle(bundle(a=1), run_id)
    engine.deadlines.arm_bundle(bundle("ci2", a=1))
    assert engine.deadlines.cancel_bundle("ci", "r1") == 1
    assert set(armed(engine, "run_id")) == {"r10", "r2", "ci2"}
    assert engine.deadlines.cancel_bundle("ci") == 2
    assert set(armed(engine, "run_id")) == {"ci2"}


def test_names_of_any_length_and_character_stay_apart(engine, received):
    long = "é" * 5_000
    engine.deadlines.arm_bundle(bundle(long, **{f"{long}1": 1, f"{long}2": 1, "a\n\0": 1}))
    engine.deadlines.arm_bundle(bundle("a:b", c=1), "r")
    engine.deadlines.arm_bundle(bundle("a", **{"b:c": 1}), "r")
    engine.run_until(day(2))
    assert {signal.payload["claim_id"] for signal in received} == {
        *(f"{long}1", f"{long}2", "a\n\0", "c", "b:c")
    }


def test_min_interval_defers_a_claim_that_expires_again_too_soon(engine, received):
    engine.deadlines.arm_bundle(bundle(a=1), min_interval="3d")
    engine.run_until(day(1.5))
    engine.deadlines.arm_bundle(bundle(a=2), min_interval="3d")
    engine.run_until(day(9))
    assert [signal.actual_at.date() for signal in received] == [day(1).date(), day(4).date()]


def test_a_bundle_rolls_back_with_the_callers_transaction(engine, database):
    engine.deadlines.arm_bundle(bundle(a=1))
    theirs = sqlalchemy.create_engine(database.replace("postgresql:", "postgresql+psycopg:"))
    with theirs.connect() as connection:
        connection.begin()
        engine.deadlines.arm_bundle(bundle(b=2), connection=connection)
        connection.rollback()
    theirs.dispose()
    assert armed(engine) == {"a": 1}


def test_versions_of_a_bundle_that_are_armed_at_once_never_mix(make_engine):
    engines = [make_engine() for _ in range(4)]
    engines[0].deadlines.arm_bundle(bundle())
    together, counts = threading.Barrier(4, timeout=20), []

    def arm(engine, name):
        for turn in range(5):
            together.wait()
            engine.deadlines.arm_bundle(bundle(**{f"{name}{turn}": 1}))
            together.wait()
            counts.append(engine.deadlines.count())

    threads = [
        threading.Thread(target=arm, args=pair) for pair in zip(engines, "abcd", strict=True)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert counts == [1] * 20
