from datetime import timedelta

import pytest

from rhythms import Engine, InvalidInput


def run_days(clock, days, *engines):
    for _ in range(days):
        clock.advance("1d")
        for engine in engines:
            engine.run_until_idle()


@pytest.mark.parametrize("longest", ["365d", None])
@pytest.mark.parametrize("other", [{}, {"retention": "10d"}])
def test_history_is_kept_for_the_longest_retention(make_engine, clock, longest, other):
    careful, careless = make_engine(retention=longest), make_engine(**other)
    careful.emit("order")
    run_days(clock, 40, careless, careful)
    assert len(careless.signals.list()) == 1


def test_a_process_that_states_none_changes_nothing(make_engine, clock):
    writer = make_engine(retention="50d")
    writer.emit("order")
    worker = make_engine()
    run_days(clock, 49, worker)
    assert len(worker.signals.list()) == 1
    run_days(clock, 2, worker)
    assert worker.signals.list() == []


def test_a_shorter_retention_applies_after_a_week_without_a_longer(make_engine, clock):
    before = make_engine(retention="365d")
    before.emit("order")
    run_days(clock, 5, before)
    before.stop()
    after = make_engine(retention="2d")
    run_days(clock, 6, after)
    assert len(after.signals.list()) == 1
    run_days(clock, 1, after)
    assert after.signals.list() == []


def test_the_first_engine_back_after_a_long_stop_does_not_prune_by_its_own(make_engine, clock):
    careful, careless = make_engine(retention="365d"), make_engine(retention="2d")
    careful.emit("order")
    run_days(clock, 1, careful, careless)
    clock.advance("20d")
    careless.run_until_idle()
    run_days(clock, 2, careful, careless)
    assert len(careless.signals.list()) == 1


def test_apply_shortens_it_at_once(make_engine, clock):
    before = make_engine(retention="365d")
    before.emit("order")
    run_days(clock, 3, before)
    before.stop()
    make_engine(retention="2d").apply()
    worker = make_engine()
    worker.run_until_idle()
    assert worker.signals.list() == []


def test_a_reload_takes_up_a_longer_retention(tmp_path, database, clock):
    settings = tmp_path / "deployment.yaml"
    settings.write_text("name: home\nretention: 2d\n")
    engine = Engine.from_deployment(tmp_path, database, clock)
    engine.emit("order")
    engine.run_until_idle()
    settings.write_text("name: home\nretention: forever\n")
    engine.reload()
    engine.run_until(clock.now() + timedelta(days=1))
    run_days(clock, 40, engine)
    assert len(engine.signals.list()) == 1
    engine.close()


def test_a_retention_of_zero_is_refused():
    with pytest.raises(InvalidInput, match="longer than zero, or None for ever"):
        Engine(":memory:", retention=0)
