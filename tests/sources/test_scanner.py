import subprocess
import sys
import threading

import pytest

from rhythms import DatabaseError, Deadline, Every, InvalidInput
from rhythms.sources import Reading, reconciler
from tests.sources.samples import day, problems
from tests.support.waiting import wait_until


class Trials:
    """A user's own source, whose scan waits while `may_end` is clear."""

    def __init__(self, name="trials", **days):
        self.name, self.days, self.scans = name, days, 0
        self.may_end = threading.Event()
        self.may_end.set()

    def scan(self, stopping):
        self.scans += 1
        wait_until(lambda: self.may_end.is_set() or stopping.is_set())
        for key, days in self.days.items():
            yield Deadline(key, day(days), "trial.ended")


def keys(engine):
    return [each.key for each in engine.deadlines.list()]


def test_a_users_source_is_scanned_on_its_schedule(engine, received):
    trials = Trials(a=2, b=2)
    trials.schedule = Every("1d")
    engine.add_source(trials)
    engine.run_until_idle()
    trials.days = {"b": 2}
    engine.run_until(day(3))
    assert ([signal.key for signal in received], trials.scans) == (["b"], 4)


def test_a_scan_that_fails_keeps_the_deadlines_and_lets_them_fire(engine, clock, received):
    trials = Trials(a=1)
    engine.add_source(trials)
    engine.run_until_idle()
    engine.stop()
    trials.days = {"b": 0, "c": "never"}
    clock.advance("2d")
    engine.run_until_idle()
    assert [signal.key for signal in received] == ["a"]
    assert 'the source "trials": its scan failed: TypeError' in problems(engine)


def test_a_scan_may_say_that_it_saw_only_a_part(engine):
    trials = Trials(a=1)
    engine.add_source(trials)
    engine.run_until_idle()
    trials.scan = lambda stopping: [
        Deadline("b", day(1), "x"),
        Reading.failed("", "page 2 is down"),
    ]
    engine.run_until_idle()
    assert keys(engine) == ["a", "b"]
    assert "page 2 is down" in problems(engine)


def test_a_slow_source_holds_back_its_own_deadlines_and_no_others(engine, clock, received):
    slow, quick = Trials("slow", renewed=1, lapsed=1), Trials("quick", other=1)
    engine.add_source(slow)
    engine.add_source(quick)
    engine.run_until_idle()
    engine.stop()
    clock.advance("2d")
    slow.days["renewed"] = 9
    slow.may_end.clear()
    scans = slow.scans
    with engine:
        wait_until(lambda: received and slow.scans > scans)
        assert keys(engine) == ["lapsed", "renewed"]
        clock.advance("11m")
        assert "its scan has not ended in ten minutes" in problems(engine)
        slow.may_end.set()
        wait_until(lambda: len(received) == 2)
    assert [signal.key for signal in received] == ["other", "lapsed"]


def test_a_scan_that_the_database_refuses_is_tried_again_before_anything_fires(
    engine, clock, received, monkeypatch
):
    def refuse(*arguments, **options):
        raise DatabaseError("the disk is full")

    trials = Trials(renewed=1)
    engine.add_source(trials)
    engine.run_until_idle()
    engine.stop()
    clock.advance("2d")
    trials.days = {"renewed": 9}
    with monkeypatch.context() as patch:
        patch.setattr(reconciler, "arm", refuse)
        engine.start()
        wait_until(lambda: "the disk is full" in problems(engine))
    wait_until(lambda: engine.deadlines.get("renewed").at == day(9))
    assert received == []


def test_it_rescans_now_and_then_even_after_the_clock_steps_back(engine, clock):
    trials = Trials(a=1)
    with engine:
        engine.add_source(trials)
        wait_until(lambda: keys(engine) == ["a"])
        trials.days = {"b": 1}
        wait_until(lambda: clock.advance("30s") or keys(engine) == ["b"])
        trials.days = {"c": 1}
        wait_until(lambda: clock.set(clock.now() - (day(1) - day(0))) or keys(engine) == ["c"])


def test_an_engine_can_start_and_stop_again_and_again(engine):
    trials = Trials()
    engine.add_source(trials)
    for key in "abc":
        trials.days = {key: 1}
        with engine:
            wait_until(lambda key=key: keys(engine) == [key])
        assert not [each for each in threading.enumerate() if each.name.endswith("-trials")]


def test_a_replica_on_a_schedule_corrects_what_another_recorded(make_engine, clock):
    engines, sources = [make_engine(), make_engine()], [Trials(a=5), Trials(b=5)]
    for engine, source in zip(engines, sources, strict=True):
        source.schedule = Every("1h")
        engine.add_source(source)
        engine.run_until_idle()
    clock.advance("1h")
    engines[0].run_until_idle()
    assert keys(engines[0]) == ["a"]


def test_what_is_no_source_or_has_a_taken_name_is_refused(engine):
    engine.add_source(Trials())
    with pytest.raises(InvalidInput, match='already a source called "trials"'):
        engine.add_source(Trials())
    with pytest.raises(InvalidInput, match="a source's name"):
        engine.add_source(object())


def test_an_engine_with_no_sources_pays_nothing_for_them(tmp_path):
    script = """if True:
        import sys, threading, rhythms
        with rhythms.Engine.from_deployment(sys.argv[1]):
            print({"pydantic", "watchfiles", "rhythms.sources"} & set(sys.modules))
            print([each for each in threading.enumerate() if "scanning" in each.name])
    """
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True)
    assert printed == "set()\n[]\n"
