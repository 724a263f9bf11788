import asyncio
import functools
import itertools
import logging
import sys
import threading
from datetime import timedelta

import pytest

from rhythms import Conflict, GiveUp, InvalidInput, NotFound, Retry, Snooze
from tests.conftest import START
from tests.support.waiting import wait_until


def only_delivery(engine):
    (delivery,) = engine.deliveries.list()
    return delivery


def test_a_signal_reaches_each_receptor_that_matches(engine):
    got = {}
    for pattern in ["user.awake", "user.*", "*", "*.a*e", "user", "user.awake.*", "user.?wake"]:
        engine.on(pattern, name=pattern)(got.setdefault(pattern, []).append)
    signal_id = engine.emit("user.awake", {"user": 42})
    engine.run_until_idle()
    matched = {pattern for pattern, signals in got.items() if signal_id in [s.id for s in signals]}
    assert matched == {"user.awake", "user.*", "*", "*.a*e"}
    assert got["user.awake"] == [engine.signals.get(signal_id)]


def test_a_receptor_gets_only_what_is_emitted_after_it_was_declared(engine):
    got = []
    engine.emit("ping", {"n": 1})
    engine.on("ping", name="late")(got.append)
    engine.emit("ping", {"n": 2})
    engine.run_until_idle()
    assert [s.payload for s in got] == [{"n": 2}]


def test_a_signal_waits_for_a_receptor_whose_process_is_down(make_engine):
    got = []
    worker = make_engine()
    worker.on("ping", name="pong")(got.append)
    worker.run_until_idle()
    worker.close()

    stranger = make_engine()
    stranger.emit("ping")
    stranger.run_until_idle()
    assert (got, only_delivery(stranger).state) == ([], "waiting")
    worker.run_until_idle()
    assert len(got) == 1


def test_a_key_emits_once(engine, received):
    ids = {engine.emit("paid", {"try": n}, key="invoice-7") for n in range(3)}
    engine.on("paid", name="declared-later")(received.append)
    ids.add(engine.emit("paid", key="invoice-7"))
    engine.emit("shipped", key="invoice-7")
    engine.run_until_idle()
    assert len(ids) == 1
    assert [(s.name, s.key, s.payload) for s in received] == [
        ("paid", "invoice-7", {"try": 0}),
        ("shipped", "invoice-7", {}),
    ]


def test_async_receptors_run_also_behind_a_plain_decorator(engine):
    got = []

    async def handle(signal):
        await asyncio.sleep(0)
        got.append(signal.name)

    engine.on("a", name="plain")(handle)
    engine.on("b", name="wrapped")(functools.wraps(handle)(lambda signal: handle(signal)))
    engine.emit("a")
    engine.emit("b")
    engine.run_until_idle()
    assert sorted(got) == ["a", "b"]


def test_a_failure_is_not_retried_by_default_and_is_kept(engine, clock, trouble):
    calls = []

    @engine.on("job")
    def flaky(signal):
        calls.append(signal.id)
        if len(calls) == 1:
            raise OSError("no disk")
        return "done"

    engine.emit("job")
    engine.run_until(START + timedelta(days=1))
    (failed,) = engine.deliveries.list(state="failed")
    assert (failed.error, failed.attempts) == ("OSError: no disk", 1)
    assert engine.deliveries.list(state="failed", since=clock.now()) == []
    assert [(f.receptor, f.failures) for f in engine.health().failing] == [("flaky", 1)]

    engine.deliveries.retry(failed.id)
    engine.run_until_idle()
    retried = engine.deliveries.get(failed.id)
    assert (retried.state, retried.error, retried.output) == ("succeeded", None, "done")
    assert calls == [failed.signal_id] * 2
    assert [s.name for s in trouble] == ["rhythms.failed", "rhythms.recovered"]
    assert "no disk" in trouble[0].payload["message"]
    with pytest.raises(Conflict, match="has succeeded"):
        engine.deliveries.retry(failed.id)


def test_retries_back_off(engine, clock):
    times = []

    @engine.on("job", retries=3, backoff="10s")
    def failing(signal):
        times.append((clock.now() - START).total_seconds())
        raise RuntimeError

    engine.emit("job")
    engine.run_until(START + timedelta(hours=1))
    waits = [later - earlier for earlier, later in itertools.pairwise(times)]
    assert [
        least <= wait <= least * 1.25 for least, wait in zip((10, 20, 40), waits, strict=True)
    ] == [True] * 3
    delivery = only_delivery(engine)
    assert (delivery.state, delivery.attempts) == ("failed", 4)
    assert [e.kind for e in engine.deliveries.journal(delivery.id)] == ["attempt_failed"] * 4


def test_a_receptor_can_give_up_ask_for_a_retry_or_snooze(engine, clock):
    script = [
        Snooze("3d"),
        Retry("busy", "1m"),
        Snooze(START + timedelta(days=5)),
        GiveUp("no such user"),
    ]
    times = []

    @engine.on("job", retries=9)
    def scripted(signal):
        times.append(clock.now() - START)
        raise script.pop(0)

    engine.emit("job")
    engine.run_until(START + timedelta(days=9))
    assert times == [
        timedelta(0),
        timedelta(days=3),
        timedelta(days=3, minutes=1),
        timedelta(days=5),
    ]
    delivery = only_delivery(engine)
    assert (delivery.state, delivery.error, delivery.attempts) == ("failed", "no such user", 2)


def test_a_receptor_that_exits_fails_and_stops_nothing(engine, received):
    engine.on("job", name="quitter")(lambda signal: sys.exit(3))
    engine.emit("job")
    engine.run_until_idle()
    assert [d.error for d in engine.deliveries.list(state="failed")] == ["SystemExit: 3"]
    assert len(received) == 1


def test_secrets_reach_neither_the_database_nor_the_log(engine, monkeypatch, caplog):
    monkeypatch.setenv("SHOP_API_TOKEN", "tok-0123456789")
    url = "https://discord.com/api/webhooks/1/" + "AbC-d" + " postgresql://u:" + "hunter2@db/x"

    @engine.on("job")
    def leaky(signal):
        raise ValueError(f"{signal.payload['a']}{signal.payload['b']} {url} \x00 \ud800")

    engine.emit("job", {"a": "tok-01234", "b": "56789"})
    with caplog.at_level(logging.INFO):
        engine.run_until_idle()
    for text in (only_delivery(engine).error, caplog.text):
        assert "[redacted]" in text
        assert not any(secret in text for secret in ("tok-0123456789", "AbC-d", "hunter2"))


def test_a_coroutine_is_cancelled_at_its_timeout(engine, clock):
    @engine.on("job", timeout="5m")
    async def slow(signal):
        clock.advance("6m")
        await asyncio.Event().wait()

    engine.emit("job")
    engine.run_until_idle()
    delivery = only_delivery(engine)
    assert (delivery.state, delivery.error) == (
        "failed",
        "TimeoutError: it ran past its timeout of 5m",
    )


def test_a_thread_past_its_timeout_is_stuck_and_nothing_overlaps_it(engine, clock):
    release, calls = threading.Event(), []

    @engine.on("job", timeout="5m", retries=3)
    def slow(signal):
        calls.append(signal)
        clock.advance("6m")
        release.wait(60)

    engine.emit("job")
    engine.run_until_idle()
    engine.run_until(clock.now() + timedelta(hours=1))
    delivery = only_delivery(engine)
    assert (delivery.state, delivery.stuck, len(calls)) == ("running", True, 1)
    (worker,) = engine.workers()
    place = f"process {worker.process} on {worker.host}"
    assert engine.health().problems == (f'"slow" is stuck past its timeout in {place}',)

    release.set()
    wait_until(lambda: engine.run_until_idle() or only_delivery(engine).state == "succeeded")
    assert engine.health().healthy


def test_a_cancelled_delivery_stays_cancelled(engine):
    started, stopped = threading.Event(), threading.Event()

    @engine.on("job", retries=3)
    async def endless(signal):
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    engine.emit("job")
    with engine:
        assert started.wait(20)
        assert engine.deliveries.cancel(only_delivery(engine).id).state == "cancelled"
        assert stopped.wait(20)
    delivery = only_delivery(engine)
    assert (delivery.state, delivery.ended_at) == ("cancelled", START)


def test_a_chain_of_signals_ends_at_its_limit(engine):
    depths = []

    @engine.on("echo")
    def echo(signal):
        depths.append(signal.depth)
        engine.emit("echo")

    engine.emit("echo")
    engine.run_until_idle()
    assert depths == list(range(101))
    assert "more than 100 deep" in engine.deliveries.list(state="failed")[0].error


def test_a_failing_alert_does_not_alert_about_itself(engine):
    def fail(signal):
        raise RuntimeError

    engine.on(["job", "page"], name="worker")(fail)

    @engine.on("rhythms.failed")
    def alert(signal):
        engine.emit("page")
        raise RuntimeError

    engine.emit("job")
    engine.run_until_idle()
    assert [s.name for s in engine.signals.list()] == ["page", "rhythms.failed", "job"]


def nested(depth):
    return functools.reduce(lambda inner, _: {"a": inner}, range(depth - 1), {})


@pytest.mark.parametrize(
    ("name", "payload", "message"),
    [
        ("x" * 256, None, "the limit is 255"),
        ("a\nb", None, "control character"),
        ("", None, "not empty"),
        ("ok", {"a": "x" * (1 << 20)}, "the limit is 1 MiB"),
        ("ok", {"a": {1, 2}}, "cannot be stored as JSON"),
        ("ok", {"a": float("nan")}, "cannot be stored as JSON"),
        ("ok", [1], "must be a mapping"),
        ("ok", nested(65), "64 levels"),
    ],
    ids=range(8),
)
def test_input_past_a_limit_is_refused(engine, name, payload, message):
    with pytest.raises(InvalidInput, match=message):
        engine.emit(name, payload)


def test_input_at_the_limits_is_accepted(engine, received):
    engine.emit("日本語'%s:x @lock" + "é" * 240, nested(64))
    engine.run_until_idle()
    assert [(len(s.name), s.payload) for s in received] == [(254, nested(64))]


def test_deliveries_and_signals_are_listed_in_pages(engine, clock):
    engine.on("a.*", name="one")(print)
    engine.on("a.2", name="two")(print)
    ids = [engine.emit(f"a.{n}") for n in range(3)]
    engine.run_until_idle()
    ids.append(engine.emit("a.3"))

    first = engine.signals.list(limit=3)
    assert [s.id for s in first + engine.signals.list(before=first[-1].id)] == ids[::-1]
    assert [s.name for s in engine.signals.list("a.1")] == ["a.1"]
    assert engine.signals.list("b*") == []
    page = engine.deliveries.list(receptor="one", limit=2)
    page += engine.deliveries.list(receptor="one", before=page[-1].id)
    assert [d.signal for d in page] == ["a.3", "a.2", "a.1", "a.0"]
    assert {d.receptor for d in engine.deliveries.list(signal_id=ids[2])} == {"one", "two"}
    assert [d.signal for d in engine.deliveries.list("waiting")] == ["a.3"]
    assert len(engine.deliveries.list("succeeded", kind="function")) == 4
    assert engine.deliveries.list(kind="workflow") == []
    assert engine.deliveries.count()["waiting"] == 1
    with pytest.raises(NotFound, match='did you mean "two"'):
        engine.deliveries.list(receptor="twoo")


def test_dismissing_a_failure_keeps_when_it_ended(engine, clock):
    engine.on("job", name="job")(lambda signal: 1 / 0)
    engine.emit("job")
    engine.run_until_idle()
    [failed] = engine.deliveries.list("failed")
    clock.advance("1h")
    assert engine.deliveries.cancel(failed.id).ended_at == failed.ended_at
