"""The plugin's fixtures, as a user's tests get them."""

from datetime import UTC, datetime, timedelta

import pytest

from rhythms import Cron, Deadline, Engine, Rhythm, Step, SystemClock, Workflow


def test_every_tick_of_a_week_is_delivered_on_time(
    rhythms_engine, rhythms_advance, rhythms_signals, rhythms_clock, rhythms_start
):
    rhythms_engine.rhythms.put(Rhythm("noon", Cron("0 12 * * *")))
    rhythms_advance("1w")
    days = [rhythms_start + timedelta(days=n) for n in range(1, 8)]
    assert [signal.actual_at for signal in rhythms_signals] == days
    assert rhythms_clock.now() == days[-1]


def test_a_deadline_fires_when_it_is_reached_and_no_sooner(
    rhythms_engine, rhythms_advance, rhythms_signals
):
    ends = rhythms_engine.clock.now() + timedelta(hours=1)
    rhythms_engine.deadlines.arm(Deadline("trial", ends, "trial.ended"))
    rhythms_advance(timedelta(hours=1, microseconds=-1))
    assert rhythms_signals == []
    rhythms_advance(timedelta(microseconds=1))
    assert [signal.key for signal in rhythms_signals] == ["trial"]


def test_a_receptor_that_fails_fails_the_test_once(rhythms_engine, rhythms_advance):
    @rhythms_engine.on("paid")
    def send_receipt(signal):
        raise KeyError("address")

    rhythms_engine.emit("paid")
    with pytest.raises(AssertionError, match=r'"send_receipt" failed on "paid": KeyError'):
        rhythms_advance()
    rhythms_advance("1d")


class TestAnApplicationsOwnEngine:
    @pytest.fixture
    def rhythms_application(self, tmp_path):
        engine = Engine(tmp_path / "real.db", timezone="Europe/Berlin")
        engine.scheduled("0 6 * * *", name="brief")(lambda signal: engine.emit("briefed"))
        engine.include(
            Workflow(name="where", on="ask", steps=[Step(name="say", run="echo $RHYTHMS_DB")])
        )
        yield engine
        assert list(tmp_path.iterdir()) == []
        assert engine.declared.keys() == {"brief", "where"}
        assert isinstance(engine.clock, SystemClock)
        engine.emit("ask")
        assert [each.receptor for each in engine.deliveries.list()] == ["where"]
        engine.close()

    def test_it_keeps_its_zone_and_what_it_emits_stays_in_the_test(
        self, rhythms_advance, rhythms_signals
    ):
        rhythms_advance("1d")
        assert [(s.name, s.intended_at.hour) for s in rhythms_signals] == [
            ("brief", 5),
            ("briefed", 5),
        ]

    def test_a_command_is_not_told_of_the_real_database(self, rhythms_engine, rhythms_advance):
        rhythms_engine.emit("ask")
        rhythms_advance()
        (run,) = rhythms_engine.deliveries.list(receptor="where")
        assert run.output == "sqlite:///:memory:"


class TestInBerlin:
    @pytest.fixture
    def rhythms_start(self):
        return datetime(2027, 3, 27, tzinfo=UTC)

    @pytest.fixture
    def rhythms_timezone(self):
        return "Europe/Berlin"

    def test_the_start_and_the_zone_can_be_chosen(
        self, rhythms_engine, rhythms_advance, rhythms_signals
    ):
        rhythms_engine.rhythms.put(Rhythm("brief", Cron("0 6 * * *")))
        rhythms_advance("2d")
        assert [signal.intended_at.hour for signal in rhythms_signals] == [5, 4]
