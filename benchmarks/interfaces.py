"""Times common operations through Python, asyncio, Django and MCP, on an empty and a large store.

    python -m benchmarks.interfaces [DATABASE_URL]

Each figure is the median of many calls, in milliseconds: elapsed, and then this process's CPU.
It exits 1 if a median takes over 50 ms. The database must be empty.
"""

import asyncio
import inspect
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

import django
from django.conf import settings
from mcp import Client

from rhythms import Cron, Deadline, Engine, Rhythm
from rhythms.app.reminders.allowance import LARGEST_QUOTA, Allowance
from rhythms.app.reminders.operations import Reminders
from rhythms.integrations.mcp.tools import create_server

LARGE = 100_000
CALLS = 50
LIMIT_MS = 50
COLUMNS = ("put", "get", "list", "emit", "arm")

Calls = dict[str, Callable[[int], Any]]


def operations(engine: Any, tag: str) -> Calls:
    """Of an engine, or of its `aio`. The list is of the rhythms that were just put."""
    ends = datetime.now(UTC) + timedelta(days=14)
    return {
        "put": lambda n: engine.rhythms.put(Rhythm(f"{tag}.{n}", Cron(f"{n % 60} 6 * * *"))),
        "get": lambda n: engine.rhythms.get(f"{tag}.{n}"),
        "list": lambda n: engine.rhythms.list(tag),
        "emit": lambda n: engine.emit("user.joined", {"user": n}),
        "arm": lambda n: engine.deadlines.arm(Deadline(f"{tag}:{n}", ends, "trial.ended")),
    }


def tools(client: Client) -> Calls:
    """An agent cannot emit. Its nearest to get is a history, and to arm a one-time reminder."""

    async def call(tool: str, **arguments: Any) -> None:
        result = await client.call_tool(tool, arguments)
        assert not result.is_error, result.content

    return {
        "put": lambda n: call("create_reminder", key=f"r{n}", message="m", cron=f"{n} 6 * * *"),
        "get": lambda n: call("reminder_history", key=f"r{n}"),
        "list": lambda n: call("list_reminders"),
        "arm": lambda n: call("create_reminder", key=f"once{n}", message="m", delay="14d"),
    }


async def row(title: str, calls: Calls) -> float:
    """Print a row of the table, and return its slowest median."""
    medians = {}
    for name, call in calls.items():
        elapsed, worked = [], []
        for n in range(CALLS):
            began, used = time.perf_counter(), time.process_time()
            if inspect.isawaitable(result := call(n)):
                await result
            elapsed.append((time.perf_counter() - began) * 1_000)
            worked.append((time.process_time() - used) * 1_000)
        medians[name] = statistics.median(elapsed), statistics.median(worked)
    cells = ("{:.2f} / {:.2f}".format(*medians[c]) if c in medians else "" for c in COLUMNS)
    print(f"| {title} | {' | '.join(cells)} |", flush=True)
    return max(elapsed for elapsed, _ in medians.values())


async def table(engine: Engine, project: Engine, size: str) -> float:
    server = create_server(Reminders(engine, Allowance(size, quota=LARGEST_QUOTA)))
    slowest = [
        await row(f"{size} | Python", operations(engine, f"python.{size}")),
        await row(f"{size} | asyncio", operations(engine.aio, f"asyncio.{size}")),
        await row(f"{size} | Django", operations(project, f"django.{size}")),
    ]
    async with Client(server) as client:
        return max(*slowest, await row(f"{size} | MCP", tools(client)))


def django_engine(url: str) -> Engine:
    database: dict[str, Any]
    if url.startswith("sqlite:///"):
        database = {"ENGINE": "django.db.backends.sqlite3", "NAME": url.removeprefix("sqlite:///")}
        database["OPTIONS"] = {"transaction_mode": "IMMEDIATE"}
    else:
        from psycopg.conninfo import conninfo_to_dict

        options = conninfo_to_dict(url)
        database = {"ENGINE": "django.db.backends.postgresql", "NAME": options.pop("dbname")}
        database["OPTIONS"] = options
    # Its blocking calls are timed on the loop, where nothing else is waiting.
    os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "true"
    settings.configure(
        DATABASES={"default": database}, INSTALLED_APPS=["rhythms.integrations.django"]
    )
    django.setup()
    from rhythms.integrations.django import engine

    return engine


def main(database: str) -> int:
    engine, project = Engine(database), django_engine(database)
    engine.on("user.*", name="welcome")(lambda signal: None)
    print(f"| Store | Through | {' | '.join(COLUMNS)} |\n|---|---{'|---:' * len(COLUMNS)}|")
    slowest = asyncio.run(table(engine, project, "empty"))
    noon = Cron("0 12 * * *")
    engine.rhythms.put_many(Rhythm(f"digest.{user}", noon, "digest.due") for user in range(LARGE))
    slowest = max(slowest, asyncio.run(table(engine, project, str(LARGE))))
    engine.close()
    return int(slowest > LIMIT_MS)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(sys.argv[1] if sys.argv[1:] else f"sqlite:///{folder}/interfaces.db"))
