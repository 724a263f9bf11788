"""One replica: an ordinary program that declares the receptors and runs the engine."""

import asyncio
import logging
import os
import random
import sys
import threading
import time
from signal import SIGKILL
from typing import Any

from chaos.ledger import POISONED, READY, UNHEALTHY, now, tell
from chaos.sabotage import SABOTAGES
from chaos.tasks import declare_tasks
from chaos.witness import is_fresh, note_admissions, witnessed
from chaos.workflows import declare_workflows
from chaos.workload import CONCURRENCY, LISTENERS, SECOND, SLEEP
from rhythms import DatabaseError, Engine, Signal, Step, Workflow

# The exit status of a replica that found no database to boot on.
NO_DATABASE = 3
# Longer than a lease.
MARATHON = 30 * SECOND


def declare(engine: Engine) -> None:
    """Declare every listener of the workload."""
    listeners = {each.name: each for each in LISTENERS}

    def on(name: str, **options: Any) -> Any:
        _, signals, overlap = listeners[name]
        return engine.on(signals, name=name, overlap=overlap, **options)

    def working(name: str, *seconds: float) -> Any:
        def work(signal: Signal) -> None:
            with witnessed(name, signal):
                if seconds:
                    time.sleep(random.choice(seconds) if is_fresh(signal) else 0.005)

        return work

    on("tally")(working("tally"))
    on("limited", concurrency=CONCURRENCY)(working("limited", 0.05, 0.4))
    on("once", at_most_once=True)(working("once", 0.05, 0.4))
    for policy in ("latest", "queue", "skip", "allow"):
        on(policy)(working(policy, 0.02, 0.02, 1.2))

    @on("marathon")
    async def marathon(signal: Signal) -> None:
        with witnessed("marathon", signal):
            await asyncio.sleep(max(min(MARATHON, signal.payload["end"] - now()) / SECOND, 0.2))

    @on("flaky", retries=100, backoff="50ms")
    def flaky(signal: Signal) -> None:
        with witnessed("flaky", signal):
            if is_fresh(signal) and random.random() < 0.5:
                raise ConnectionError("a passing fault")

    @on("transactional", transactional=True)
    def transactional(signal: Signal, connection: Any) -> None:
        with witnessed("transactional", signal):
            connection.execute(f"INSERT INTO effects VALUES ('{signal.id}')")
            time.sleep(0.002)

    @on("poison")
    def poison(signal: Signal) -> None:
        with witnessed("poison", signal):
            tell(POISONED, now())
            os.kill(os.getpid(), SIGKILL)

    steps = (
        Step(name="welcome", call=working("welcome")),
        Step(name="wait", sleep=SLEEP / SECOND),
        Step(name="command", run=["true"]),
        Step(name="remind", call=working("onboarding")),
    )
    engine.include(Workflow(name="onboarding", on=listeners["onboarding"].signals, steps=steps))


def watch_health(engine: Engine, interval: float, over: threading.Event) -> None:
    """Ask after the whole deployment, as a monitor would. To get no answer counts as green."""
    while not over.wait(interval):
        if not engine.health(all_replicas=True).healthy:
            tell(UNHEALTHY, now())


def main(url: str, standstill: str, sabotage: str) -> int:
    logging.basicConfig(format="%(asctime)s %(process)d %(message)s")
    if sabotage:
        SABOTAGES[sabotage](int(standstill))
    note_admissions()
    engine = Engine(url)
    declare(engine)
    declare_tasks(engine)
    declare_workflows(engine)
    over = threading.Event()
    watcher = threading.Thread(target=watch_health, args=(engine, int(standstill) / 20, over))

    def started() -> None:
        watcher.start()
        tell(READY)

    try:
        engine.run(started=started)
    except DatabaseError as error:
        logging.error("cannot boot: %s", error)
        return NO_DATABASE
    finally:
        over.set()
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
