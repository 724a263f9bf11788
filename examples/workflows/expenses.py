"""Pays an expense once it is approved: rhythms run expenses:engine

rhythms run-now expense claim=7 amount=120.50 -d expenses:engine
rhythms emit expense.decided '{"claim": 7, "approved": true}' -d expenses:engine
"""

from decimal import Decimal

from rhythms import AsyncRun, Engine

engine = Engine("sqlite:///expenses.db")


async def ask_manager(claim: int, amount: Decimal) -> None:
    print(f"please approve claim {claim}, of {amount}", flush=True)


async def pay(claim: int, amount: Decimal) -> None:
    print(f"paying {amount} for claim {claim}", flush=True)


@engine.workflow()
async def expense(run: AsyncRun, claim: int, amount: Decimal) -> str:
    await run.step(ask_manager, claim, amount)
    decision = await run.wait_for("expense.decided", match={"claim": claim}, timeout="2d")
    if decision is None:
        return "lapsed"
    if decision.payload.get("approved") is not True:
        return "refused"
    await run.step(pay, claim, amount)
    return "paid"
