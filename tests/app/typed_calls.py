"""What a type checker makes of tasks and workflows. `make lint` checks this, and nothing runs it.

Strict mypy reports an ignore that is not needed, so each one here asserts that its line is refused.
"""

from decimal import Decimal
from typing import assert_type

from rhythms import AsyncRun, Engine, Run

engine = Engine(":memory:")


@engine.task(retries=3)
def price(tenant: int, plan: str = "free") -> Decimal:
    return Decimal(tenant)


@engine.task
async def greet(tenant: int) -> str:
    return str(tenant)


@engine.workflow()
def total(run: Run, tenant: int) -> list[Decimal]:
    assert_type(run.step(price, tenant), Decimal)
    run.step(price, "7")  # type: ignore[call-overload]
    run.start(price, "7")  # type: ignore[arg-type]
    return run.join([run.start(price.using(priority=1), tenant)])


@engine.workflow()
async def welcome(run: AsyncRun, tenant: int) -> str:
    return assert_type(await run.step(greet, tenant), str)


async def calls() -> None:
    assert_type(price(7), Decimal)
    assert_type(price.enqueue(7, plan="pro").result(), Decimal)
    assert_type(greet.using(delay="1m").enqueue(7).result(), str)
    assert_type(await (await greet.aio.enqueue(7)).aio.result(), str)
    assert_type(total.enqueue(7).result(), list[Decimal])
    assert_type(welcome.handle("id").result(), str)
    price.enqueue("7")  # type: ignore[arg-type]
    price.enqueue()  # type: ignore[call-arg]
    price.using(key="7").enqueue(7, plna="pro")  # type: ignore[call-arg]
    price.using(dealy="1m")  # type: ignore[call-arg]
    price.schedule("price.7", "0 3 * * *", "7")  # type: ignore[arg-type]
    await greet.aio.enqueue("7")  # type: ignore[arg-type]
    total.enqueue("7")  # type: ignore[arg-type]
