"""A simulation shows what a deployment would do, and does none of it."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from rhythms import Cue, Engine, Every, InvalidInput, Period
from rhythms.app import simulation
from rhythms.app.simulation import Tally, simulate


def day(number, hour=0, minute=0):
    return datetime(2027, 1, number, hour, minute, tzinfo=UTC)


@pytest.fixture
def engine(tmp_path):
    with closing(Engine(f"sqlite:///{tmp_path}/real.db")) as engine:
        yield engine


def declare(engine, name, schedule="0 6 * * *", **options):
    engine.scheduled(schedule, name=name, **options)(lambda signal: pytest.fail("it ran"))


def test_nothing_runs_and_the_database_is_not_touched(engine, tmp_path):
    ran = []
    engine.scheduled("0 6 * * *", name="brief")(ran.append)
    result = simulate(engine, day(1), day(3))
    assert [(h.at, h.kind, h.starts) for h in result.happenings] == [
        (day(1, 6), "fire", ("brief",)),
        (day(2, 6), "fire", ("brief",)),
    ]
    assert (ran, list(tmp_path.iterdir())) == ([], [])


def test_each_policy_meets_an_outage(engine):
    for policy in ("all", "coalesce", "fire_once", "skip"):
        declare(engine, policy, catchup=policy)
    result = simulate(engine, day(1), day(6), outages=[(day(2, 6), day(4, 9))])
    assert result.summary == (
        Tally("all", fires=5, catchups=3, missed=0, coalesced=0, starts=5),
        Tally("coalesce", fires=3, catchups=1, missed=0, coalesced=2, starts=3),
        Tally("fire_once", fires=3, catchups=1, missed=2, coalesced=0, starts=3),
        Tally("skip", fires=2, catchups=0, missed=3, coalesced=0, starts=2),
    )


@pytest.mark.parametrize(
    ("overlap", "dropped"),
    [("latest", ["superseded", "superseded", None]), ("skip", [None, "skipped", "skipped"])],
)
def test_catchups_that_overlap_drops_say_so(engine, overlap, dropped):
    declare(engine, "brief", catchup="all", overlap=overlap)
    result = simulate(engine, day(1), day(3, 12), outages=[(day(1), day(3, 9))])
    assert [each.dropped for each in result.happenings if each.name] == dropped
    assert result.summary == (
        Tally("brief", fires=3, catchups=3, missed=0, coalesced=0, starts=1, dropped=2),
    )


def test_an_outage_may_begin_and_end_with_the_simulation(engine):
    declare(engine, "brief")
    engine.on("rhythms.missed", name="alert")(print)
    result = simulate(engine, day(1), day(4), outages=[(day(1), day(4))])
    assert [(h.kind, h.name, h.starts) for h in result.happenings] == [
        ("down", None, ()),
        ("up", None, ()),
        ("signal", "rhythms.missed", ("alert",)),
        ("catchup", "brief", ("brief",)),
    ]


def test_a_cue_shifts_the_phase(engine):
    cue = Cue("user.awake", earliest="05:30", latest="08:00")
    declare(engine, "brief", Period("daily", "06:00"), entrainment=cue)
    result = simulate(engine, day(1), day(3), signals=[("user.awake", day(1, 7))])
    assert [(h.at, h.kind) for h in result.happenings] == [
        (day(1, 6), "fire"),
        (day(1, 7), "signal"),
        (day(1, 7), "shift"),
        (day(2, 6, 18), "fire"),
    ]


def test_a_history_longer_than_a_page_is_whole(engine, monkeypatch):
    monkeypatch.setattr(simulation, "PAGE_ROWS", 7)
    declare(engine, "hourly", "@hourly")
    done = []
    result = simulate(engine, day(1), day(3), progress=done.append)
    assert [h.at for h in result.happenings] == [day(1) + timedelta(hours=n) for n in range(1, 49)]
    assert (done == sorted(done), done[-1]) == (True, 1)


@pytest.mark.parametrize(
    ("until", "options", "words"),
    [
        (day(1), {}, "must be later .* from 2027-.* UTC until"),
        (day(31), {}, "the limit is 1,000,000"),
        (day(2), {"outages": [(day(1, 5), day(3))]}, "must lie within"),
        (day(2), {"outages": [(day(1, 5), day(1, 4))]}, "must end after"),
        (day(2), {"outages": [(day(1, 1), day(1, 4)), (day(1, 3), day(1, 5))]}, "join them"),
        (day(2), {"signals": [("x", day(5))]}, "must be emitted within"),
    ],
)
def test_refusals(engine, until, options, words):
    declare(engine, "often", Every("1s"))
    with pytest.raises(InvalidInput, match=words):
        simulate(engine, day(1), until, **options)
