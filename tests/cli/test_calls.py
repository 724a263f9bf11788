"""Tasks, from the command."""

from functools import partial

import pytest

from rhythms import Limit, Rate


@pytest.fixture
def export(engine):
    @engine.task(concurrency=Limit(2, per="tenant"), rate=Rate(2, "1h"))
    def export(tenant: int, zip: str = "") -> dict:
        return {"tenant": 1 // tenant * tenant or tenant, "zip": zip}

    return export


@pytest.fixture
def command(rhythms, engine, export):
    return partial(rhythms, engine=engine)


def test_waiting_prints_the_result_alone_or_the_error(command, engine):
    with engine:
        done = command("run-now", "export", "tenant=7", "zip=007", "--wait")
        failed = command("run-now", "export", '{"tenant": 0}', "--wait")
    assert (done.status, done.json, done.err) == (0, {"tenant": 7, "zip": "007"}, "")
    assert (failed.status, failed.out) == (1, "")
    assert "ZeroDivisionError" in failed.err


def test_waiting_ends_when_nobody_can_take_the_call(command, engine, make_engine):
    alone = command("run-now", "export", "tenant=7", "--wait")
    assert (alone.status, "No engine is running" in alone.err) == (1, True)
    engine.task(name="render", queue="gpu")(lambda: None)
    engine.start(queues="default")
    unhosted = command("run-now", "render", "--wait")
    assert (unhosted.status, 'No running engine hosts "render"' in unhosted.err) == (1, True)


def test_waiting_ends_when_the_call_is_held(command, engine):
    @engine.task
    def pair(sizes: dict[int, int]):
        pass

    with engine:
        held = command("run-now", "pair", 'sizes={"big": 1}', "--wait")
    assert held.status == 1
    assert "is held, as its arguments do not fit the function: sizes.big" in held.err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["export", "tenant=seven"], "export: tenant: must be a whole number"),
        (["export"], "export: tenant: this argument is missing"),
        (["exprot"], 'did you mean "export"'),
        (["nightly", "tenant=7"], '"nightly" is a rhythm, which takes no arguments'),
        (["nightlu"], 'did you mean "nightly"'),
    ],
)
def test_mistakes_are_refused(command, engine, export, words, message):
    export.schedule("nightly", "0 3 * * *", 7)
    refused = command("run-now", *words)
    assert refused.status != 0
    assert message in refused.err
    assert engine.deliveries.list() == []


def test_a_call_is_found_by_key_and_shown(command, engine, export):
    call = command("run-now", "export", "tenant=7", "--key", "export:7", "--json").json
    export.enqueue_many([(8,), (9,)])
    engine.run_until_idle()
    assert [each["signal_id"] for each in command("runs", "--key", "export:7", "--json").json] == [
        call["id"]
    ]
    shown = command("runs", call["id"]).words
    assert 'Key export:7 Arguments {"tenant": 7}' in shown
    assert 'Result {"tenant": 7, "zip": ""}' in shown
    assert "waits for the rate of 2 in 1h" in command("runs", "export").words
    listed = command("receptors").words
    assert "call(tenant, zip) the limit of 2 at once for each tenant; the rate of 2 in 1h" in listed


def test_people_read_the_tasks_name(command, engine, export, clock, caplog):
    caplog.set_level("INFO", "rhythms")
    export.schedule("nightly", "0 3 * * *", 7)
    engine.run_until(clock.now().replace(day=5, hour=4))
    printed = {
        words[0]: command(*words).words
        for words in (["show", "nightly"], ["why", "nightly"], ["signals"], ["logs", "export"])
    }
    assert 'Calls export {"tenant": 7} Received by export' in printed["show"]
    assert 'It called the task "export"' in printed["why"]
    assert "a call of export" in printed["signals"]
    assert "rhythms.call" not in " ".join([*printed.values(), *caplog.messages])
    assert "run-now" in command("emit", "export").err
