"""One run on one database, from an empty folder to a verdict."""

import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from chaos import client
from chaos.checker import STANDSTILL, Evidence, check
from chaos.cluster import Cluster
from chaos.faults import Faults
from chaos.fleet import Fleet
from chaos.ledger import now
from chaos.orders import make_orders
from chaos.sabotage import SABOTAGES
from chaos.task_checker import check_tasks
from chaos.tasks import declare_tasks
from chaos.verdict import EXITS, Verdict
from chaos.workflow_checker import check_workflows
from chaos.workflows import declare_workflows
from chaos.workload import SECOND, Workload, make_workload
from rhythms import DatabaseError, Engine
from tests.support.sql import execute

# What is left counts as lost once nothing has moved for a standstill and this many seconds more.
MARGIN = 15
# The threads that enqueue, so that calls with one key race each other.
CALLERS = 3

# Part of the application. It works until it is done, or until its argument returns true.
Client = Callable[[Callable[[], bool]], None]


class Settings(NamedTuple):
    """The size of a run. `sabotage` names a way to break the engine."""

    ticks: int
    seconds: int
    replicas: int
    seed: int
    faults: bool = True
    sabotage: str = ""
    standstill: int = STANDSTILL


def run_trial(kind: str, settings: Settings, folder: Path) -> Verdict:
    """Run on "sqlite" or "postgres", keeping the file and the replicas' logs in `folder`."""
    chance = random.Random(settings.seed)
    with ExitStack() as stack:
        database: Cluster | Path
        if kind == "postgres":
            database = stack.enter_context(Cluster())
            url, replicas_url = database.direct_url, database.url
        else:
            database = folder / "rhythms.db"
            url = replicas_url = f"sqlite:///{database}"

        # The replicas all boot at once on an empty database.
        arguments = [replicas_url, str(settings.standstill), settings.sabotage]
        fleet = stack.enter_context(Fleet(settings.replicas, arguments, folder))
        fleet.replenish()
        _wait(lambda: sum(not each.ready for each in fleet.serving()))
        if len(fleet.serving()) < settings.replicas:
            raise RuntimeError(f"a replica could not boot; see its log in {folder}")
        execute(url, "CREATE TABLE effects (signal_id TEXT)")

        workload = make_workload(
            now() + SECOND // 4, settings.seconds, settings.ticks, chance, poison=settings.faults
        )
        client.submit(url, workload)
        if settings.sabotage:
            # Calls are written by this process, so its engine is broken too.
            stack.callback(patch.stopall)
            SABOTAGES[settings.sabotage](settings.standstill)
        engine = stack.enter_context(closing(Engine(url)))
        faults = Faults(fleet, database, workload, chance) if settings.faults else None
        tasks = declare_tasks(engine) | declare_workflows(engine)
        orders = make_orders(workload.start, settings.seconds, chance)
        clients = [
            partial(client.edit_deadlines, engine, workload),
            partial(client.pay, engine, orders),
            *(partial(client.enqueue, tasks, orders[n::CALLERS]) for n in range(CALLERS)),
        ]
        _endure(engine, workload, clients, fleet, faults, settings.standstill + MARGIN)
        ended_at = now()
        complaints = _shut_down(fleet)

        effects = execute(
            database.primary.url() if isinstance(database, Cluster) else url,
            "SELECT signal_id FROM effects",
        )
        evidence = Evidence(
            workload,
            client.read_history(engine, workload),
            client.read_endings(engine),
            [each.life() for each in fleet.everyone],
            Counter(signal_id for (signal_id,) in effects),
            ended_at,
        )
        outcomes = client.read_outcomes(tasks, orders)
    verdict = check(evidence, settings.standstill)
    check_tasks(orders, outcomes, evidence.lives, verdict)
    check_workflows(orders, outcomes, evidence.lives, verdict)
    verdict.violations[EXITS] += complaints
    verdict.faults.update(faults.counts if faults else {})
    return verdict


def _endure(
    engine: Engine,
    workload: Workload,
    clients: Sequence[Client],
    fleet: Fleet,
    faults: Faults | None,
    patience: int,
) -> None:
    """Inflict every fault while the clients work, and then let the fleet finish its work."""
    over = threading.Event()
    threads = [threading.Thread(target=each, args=(over.is_set,), daemon=True) for each in clients]
    for each in threads:
        each.start()
    try:
        while (faults and faults.advance()) or now() < workload.end:
            fleet.replenish()
            time.sleep(0.02)

        def left() -> int:
            fleet.replenish()
            try:
                # Work in backoff is not lost. A new amount each time keeps the wait going.
                if client.is_backing_off(engine):
                    return now()
                return sum(each.is_alive() for each in threads) + client.work_left(engine)
            except DatabaseError:
                # The last fault may have cut this process's connection too.
                return -1

        _wait(left, patience)
    finally:
        over.set()


def _shut_down(fleet: Fleet) -> list[str]:
    for each in fleet.everyone:
        each.terminate()
    _wait(lambda: sum(each.alive for each in fleet.everyone))
    hung = [each for each in fleet.everyone if each.alive]
    for each in hung:
        each.kill()
    complaints = [each.complaint() for each in fleet.everyone]
    return [f"process {each.process.pid} did not stop" for each in hung] + [
        each for each in complaints if each
    ]


def _wait(left: Callable[[], int], patience: int = STANDSTILL + MARGIN) -> None:
    """Wait until nothing is left, or until the amount has stood still for too long."""
    last, since = None, time.monotonic()
    while (amount := left()) and time.monotonic() - since < patience:
        if amount != last:
            last, since = amount, time.monotonic()
        time.sleep(0.2)
