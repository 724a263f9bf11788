"""The Python workflows, which wait for a signal and start children."""

import time
from collections.abc import Callable
from typing import Any

from chaos.orders import CHILD, FULFIL, PAID, PARCELS, STEP, STEP_ENDED, receipt
from chaos.witness import witnessed
from rhythms import AsyncRun, Engine, Run, current_attempt


def _witness(name: str, lane: object, seconds: float = 0) -> None:
    with witnessed(name, current_attempt().signal, str(lane)):
        time.sleep(seconds)


def _step(name: str) -> Callable[[int], int]:
    def step(number: int) -> int:
        _witness(STEP, name, 0.05)
        return number

    step.__name__ = name
    return step


reserve, label, ship = map(_step, ("reserve", "label", "ship"))


def declare_workflows(engine: Engine) -> dict[str, Any]:
    """Declare the workflows, and return by name the one that the client enqueues."""

    @engine.task(name="pack")
    def pack(run_id: str, parcel: int) -> int:
        _witness(CHILD, f"{run_id}/pack/{parcel}", 0.05)
        return parcel

    @engine.workflow(name="post")
    async def post(run: AsyncRun, run_id: str, number: int) -> int:
        _witness(CHILD, f"{run_id}/post")
        await run.step(label, number)
        _witness(STEP_ENDED, "label")
        await run.sleep("100ms")
        return number

    @engine.workflow(name=FULFIL)
    def fulfil(run: Run, number: int, tenant: str) -> str:
        run.step(reserve, number)
        _witness(STEP_ENDED, "reserve")
        # These may end before the join, as it begins, or after that.
        parcels = [run.start(pack, run.id, parcel) for parcel in range(PARCELS)]
        paid = run.wait_for(PAID, match={"number": number})
        assert paid is not None
        *packed, posted = run.join([*parcels, run.start(post, run.id, paid.payload["number"])])
        assert packed == list(range(PARCELS))
        shipped = run.step(ship, posted)
        _witness(STEP_ENDED, "ship")
        return receipt(shipped, tenant)

    return {FULFIL: fulfil}
