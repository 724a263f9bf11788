"""The FastAPI example under real servers, each with four workers."""

import re
from datetime import datetime, timedelta
from itertools import pairwise

import httpx2
import pytest

from rhythms import SystemClock
from tests.support.postgres import free_port
from tests.support.waiting import wait_until

UVICORN = "uvicorn service:app --workers 4 --host 127.0.0.1 --port {port}"
GUNICORN = (
    "gunicorn service:app --preload --workers 4 --bind 127.0.0.1:{port} --no-control-socket "
    "--worker-class uvicorn.workers.UvicornWorker"
)


@pytest.mark.parametrize(
    ("command", "kind"), [(UVICORN, "postgres"), (GUNICORN, "sqlite")], ids=["uvicorn", "gunicorn"]
)
def test_four_workers_fire_each_tick_once(request, make_engine, example, launch, command, kind):
    url, port = request.getfixturevalue(f"{kind}_url"), free_port()
    arguments = command.format(port=port).split()
    server = launch(example("fastapi"), "-m", *arguments, DATABASE_URL=url, REPORT_EVERY="100ms")
    operator = make_engine(database=url, clock=SystemClock())

    def reported():
        return sorted(re.findall(r"report (\S+): \d+ trials", server.log.read_text()))

    wait_until(lambda: len({each.process for each in operator.health().workers}) == 4, 90)
    before = len(reported())
    with httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=30) as client:
        assert client.post("/trials/u42?days=0").status_code == 200
        assert client.post("/trials/grace").status_code == 200
        assert client.post("/trials/grace?days=0").status_code == 500
    wait_until(lambda: operator.deliveries.list("succeeded", receptor="end_trial"))
    wait_until(lambda: len(reported()) >= before + 10)
    server.terminate()
    server.wait(30)

    ticks = [datetime.fromisoformat(each) for each in reported()]
    assert {b - a for a, b in pairwise(ticks)} == {timedelta(milliseconds=100)}
    assert [each.key for each in operator.deadlines.list()] == ["trial:grace"]
    assert operator.health().workers == ()
