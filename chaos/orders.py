"""The calls of tasks and workflows that a run enqueues, as plain values."""

import random
from dataclasses import dataclass

from chaos.workload import SECOND

# `export` has a limit for each tenant, and shares another with `render`.
POOLED = ("export", "render")
TENANT_LIMIT = 2
POOL_LIMIT = 5
# These share a rate, and fail at times.
METERED = ("charge", "refund")
RATE = 8
RATE_PERIOD = SECOND // 2
# Its calls have the tenant for their key.
KEYED = "sync"
DELAY = SECOND // 2

# This workflow waits for its signal `PAID`, and joins a task for each parcel and a workflow.
FULFIL = "fulfil"
PAID = "paid"
PARCELS = 2
# What the ledger calls a step, the return of its `run.step`, and a child.
STEP, STEP_ENDED, CHILD = "step", "step-ended", "child"

TENANTS = ("big", "big", "big", "medium", "medium", "small")


@dataclass
class Order:
    """A call to enqueue at `at`. Its result must be `receipt(number, tenant)`."""

    task: str
    number: int
    tenant: str
    at: int
    delay: int = 0
    # How long after a workflow's enqueue its signal is emitted.
    paid_after: int = 0
    # The enqueue that the engine confirmed. One that raised may have stored a call too.
    asked_at: int = 0
    confirmed_at: int = 0
    call_id: str | None = None


def receipt(number: int, tenant: str) -> str:
    return f"{tenant}:{number}"


def make_orders(start: int, seconds: int, chance: random.Random) -> list[Order]:
    """Each second has a burst that fills the limits and the rate, and keyed calls throughout."""
    orders: list[Order] = []

    def order(task: str, at: int, delay: int = 0) -> None:
        # Calls that join one another have the same arguments, and so the same result.
        number = 0 if task == KEYED else len(orders)
        orders.append(Order(task, number, chance.choice(TENANTS), at, delay))

    for second in range(start, start + seconds * SECOND, SECOND):
        for _ in range(10):
            order(chance.choice(("export", *POOLED)), second)
            order(chance.choice(METERED), second)
            order(KEYED, second + chance.randrange(SECOND))
        order("render", second, DELAY)
        # A payment comes before the wait for it, as that begins, or when the run is asleep.
        for latest in (SECOND // 5, SECOND // 5, SECOND):
            order(FULFIL, second + chance.randrange(SECOND))
            orders[-1].paid_after = chance.randrange(latest)
    return sorted(orders, key=lambda each: each.at)
