import pytest


@pytest.fixture
def received(bench):
    signals = []
    bench.engine.on("report.*", name="listener")(signals.append)
    return signals


def test_a_payload_keeps_its_types_and_the_chain_grows(bench, received):
    payload = {"rows": "{{ signal.payload.rows }}", "text": "n={{ signal.payload.rows }}", "n": 1}
    step = bench.do(emit={"signal": "report.ready", "payload": payload}, payload={"rows": [3]})
    [signal] = received
    assert signal.payload == {"rows": [3], "text": "n=[3]", "n": 1}
    assert (signal.id, signal.depth) == (step.output, 1)


def test_each_run_emits_unless_they_share_a_key(bench, received):
    bench.declare(
        {"name": "each", "emit": "report.each"},
        {"name": "once", "emit": {"signal": "report.once", "key": "{{ signal.payload.day }}"}},
    )
    bench.emit({"day": 1})
    bench.emit({"day": 1})
    assert sorted(signal.name for signal in received) == ["report.each"] * 2 + ["report.once"]


def test_data_that_is_no_payload_fails_at_once(bench):
    step = bench.do(emit={"signal": "report.x", "payload": "{{ signal.name }}"}, retries=2)
    assert step.state == "failed"
    assert "payload must be a mapping" in step.error
