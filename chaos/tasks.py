"""The tasks, which the replicas run and the client enqueues."""

import asyncio
import random
import time
from contextlib import AbstractContextManager
from typing import Any

from chaos.orders import KEYED, METERED, POOL_LIMIT, RATE, RATE_PERIOD, TENANT_LIMIT, receipt
from chaos.witness import is_fresh, witnessed
from chaos.workload import SECOND
from rhythms import Engine, Limit, Rate, current_attempt


def _witnessed(tenant: str) -> AbstractContextManager[None]:
    attempt = current_attempt()
    return witnessed(attempt.receptor, attempt.signal, tenant)


def _seconds(usual: float) -> float:
    return usual if is_fresh(current_attempt().signal) else 0.02


def declare_tasks(engine: Engine) -> dict[str, Any]:
    """Declare the tasks, and return them by name."""
    pool = Limit(POOL_LIMIT, shared="pool")
    vendor = Rate(RATE, RATE_PERIOD / SECOND, shared="vendor")

    @engine.task(name="export", concurrency=[Limit(TENANT_LIMIT, per="tenant"), pool])
    def export(number: int, tenant: str) -> str:
        with _witnessed(tenant):
            time.sleep(_seconds(0.3))
        return receipt(number, tenant)

    @engine.task(name="render", concurrency=pool)
    async def render(number: int, tenant: str) -> str:
        with _witnessed(tenant):
            await asyncio.sleep(_seconds(0.3))
        return receipt(number, tenant)

    @engine.task(name=KEYED)
    def sync(number: int, tenant: str) -> str:
        with _witnessed(tenant):
            time.sleep(_seconds(0.6))
        return receipt(number, tenant)

    def call_vendor(number: int, tenant: str) -> str:
        with _witnessed(tenant):
            if is_fresh(current_attempt().signal) and random.random() < 0.2:
                raise ConnectionError("a passing fault")
        return receipt(number, tenant)

    metered = [
        engine.task(name=name, rate=vendor, retries=100, backoff="50ms")(call_vendor)
        for name in METERED
    ]
    return {each.name: each for each in (export, render, sync, *metered)}
