import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from rhythms import Conflict, Cron, Cue, Deadline, Every, InvalidInput, Period, Rhythm, Snooze, Warn
from rhythms.store.migrations import LATEST, columns_in
from rhythms.store.transfer import KINDS
from tests.conftest import START


def declare(engine, calls):
    @engine.scheduled(Every("1h"), payload={"b": "é", "a": [1.5, None]})
    def job(signal):
        calls.append(signal.intended_at)
        if signal.intended_at.hour == 13:
            raise RuntimeError("once")
        if signal.intended_at.hour == 14 and calls.count(signal.intended_at) == 1:
            raise Snooze("1d")


@pytest.fixture
def lived_in(make_engine, any_database):
    engine = make_engine(database=any_database)
    declare(engine, [])
    engine.rhythms.put_many(
        Rhythm(f"r{n}", Cron("0 13 * * *", "Europe/London")) for n in range(600)
    )
    engine.rhythms.pause("r7")
    engine.deadlines.arm(Deadline("k", START, "due"))
    engine.run_until(START + timedelta(hours=3))
    engine.deadlines.arm(Deadline("k", START + timedelta(days=9), "due", warn=Warn(["1d"], "soon")))
    engine.stop()
    return engine


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_deployment_moves_whole_and_carries_on(lived_in, make_engine, postgres, tmp_path, kind):
    url = postgres.url(postgres.new_database()) if kind == "postgres" else tmp_path / "new.db"
    neighbour = make_engine(database=url, deployment="neighbour")
    declare(neighbour, [])
    neighbour.apply()
    neighbour.rhythms.run_now("job")

    lines = list(lived_in.export())
    moved = make_engine(database=url)
    counts = moved.restore(line + "\r\n" for line in lines)
    assert (counts["rhythm"], counts["signal"], counts["mark"]) == (601, 603, 1)
    assert list(moved.export()) == lines
    assert moved.rhythms.list(limit=1_000) == lived_in.rhythms.list(limit=1_000)
    assert moved.rhythms.history("job") == lived_in.rhythms.history("job")

    calls = [START + timedelta(hours=2)]
    declare(moved, calls)
    assert moved.apply() == []
    moved.deadlines.arm(Deadline("k", START, "due"))
    assert moved.deadlines.get("k") == lived_in.deadlines.get("k")
    moved.run_until(START + timedelta(hours=26))
    assert sorted((at - START) // timedelta(hours=1) for at in calls) == [2, 2, *range(4, 27)]


def test_an_export_is_readable(lived_in):
    records = [json.loads(line) for line in lived_in.export()]
    (job,) = (each for each in records if each["type"] == "rhythm" and each["name"] == "job")
    assert (job["next_tick"], job["payload"]) == (
        "2027-01-04T16:00:00+00:00",
        {"b": "é", "a": [1.5, None]},
    )


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda lines: lines[:-1], "cut short"),
        (lambda lines: lines[:9] + lines[10:], "has lost lines"),
        (lambda lines: [*lines[:400], lines[400][:20]], "line 401: "),
        (lambda lines: [e.replace('"shift": 0', '"shift": "a"') for e in lines], "line 2: shift"),
        (lambda lines: "state.jsonl", "such as a file that is open"),
        (lambda lines: map(str.encode, lines), "in text mode"),
        (lambda lines: lines[1:], "line 1: this is not an export"),
        (lambda lines: [lines[0].replace("default", "other"), *lines[1:]], "give it the same name"),
        (lambda lines: [lines[0].replace(": 2,", ": 99,"), *lines[1:]], "newer release"),
    ],
    ids=range(9),
)
def test_a_spoilt_export_imports_nothing(make_engine, tmp_path, spoil, message):
    source, target = make_engine(), make_engine(database=tmp_path / "new.db")
    source.rhythms.put_many(Rhythm(f"r{n}", Every("1h")) for n in range(600))
    with pytest.raises(InvalidInput, match=message):
        target.restore(spoil(list(source.export())))
    assert target.rhythms.list() == []


def test_an_import_overwrites_nothing(lived_in):
    with pytest.raises(Conflict, match="already has state"):
        lived_in.restore(list(lived_in.export()))


def test_what_is_declared_is_unchanged_after_an_import(make_engine, tmp_path):
    source, target = make_engine(), make_engine(database=tmp_path / "new.db")
    for engine in (source, target):
        cue = Cue("réveil", earliest="05:00", latest="07:00")
        engine.scheduled(Period("daily", "06:00"), name="a", payload={"é": 1}, entrainment=cue)(
            print
        )
        engine.on(["é", "b"], name="b")(print)
    source.apply()
    source.deadlines.arm(Deadline("never", datetime.max.replace(tzinfo=UTC), "due"))
    target.restore(source.export())
    assert list(target.export()) == list(source.export())
    assert target.apply() == []
    assert target.deadlines.list() == source.deadlines.list()


@pytest.mark.parametrize("rhythms", [1, 3])
@pytest.mark.parametrize(
    "spoilt", [{"shift": 2**63}, {"shift": True}, {"reason": "\ud800"}, {"reason": "\0"}], ids=repr
)
def test_a_value_that_no_database_holds_is_refused_with_its_line(
    make_engine, tmp_path, rhythms, spoilt
):
    source, target = make_engine(), make_engine(database=tmp_path / "new.db")
    source.rhythms.put_many(Rhythm(f"r{n}", Every("1h")) for n in range(rhythms))
    lines = list(source.export())
    lines[1] = json.dumps(json.loads(lines[1]) | spoilt)
    with pytest.raises(InvalidInput, match=f"line 2: {next(iter(spoilt))} cannot be"):
        target.restore(lines)


def test_bytes_that_are_not_text_spoil_no_export(make_engine, tmp_path):
    engine = make_engine(database=tmp_path / "spoilt.db")
    engine.rhythms.put(Rhythm("job", Every("1h")))
    with closing(sqlite3.connect(tmp_path / "spoilt.db")) as connection, connection:
        connection.execute("UPDATE rhythms_rhythms SET policy = CAST(x'ff' AS text)")
    assert json.loads(list(engine.export())[1])["policy_as_stored"] == "\ufffd"


def test_an_import_follows_a_migration_that_stored_the_receptors(make_engine, any_database):
    old, new, got = make_engine(database=":memory:"), make_engine(database=any_database), []
    for engine in (old, new):
        engine.on("job", name="job")(got.append)
    waiting = old.emit("job")
    new.deadlines.cancel("nothing")
    assert [each.name for each in new.receptors.list()] == ["job"]
    new.restore(old.export())
    new.run_until_idle()
    assert [signal.id for signal in got] == [waiting]


def test_a_file_that_is_not_json_is_not_an_export(engine):
    with pytest.raises(InvalidInput, match="line 1: this is not an export"):
        engine.restore(["name: backup"])


def test_an_export_leaves_out_no_table_or_column():
    # These tell of the database itself, or of the processes that ran on it.
    local = {"schema", "compatibility", "deployments", "workers"}
    # The database numbers rows anew, and a lease means nothing without its worker.
    renewed = {"id", "sequence", "lease"}
    exported = {kind.table: {*kind.stored, *dict(kind.ids)} for kind in KINDS}
    left_out = {
        f"{table}.{column}"
        for table, columns in columns_in(LATEST).items()
        if table.startswith("rhythms_") and (name := table.removeprefix("rhythms_")) not in local
        for column in columns - exported.get(name, set()) - renewed
    }
    assert left_out == set()
