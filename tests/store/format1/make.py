"""Writes the fixtures in this folder with the code of release 0.1.0, which is commit b8a08cd.

For each database they are a dump, an export, and what that release reported. To make them again,
from the root of a full clone:

    old=$(mktemp -d) && git archive b8a08cd src | tar -x -C "$old"
    PYTHONPATH="$old/src" python -m tests.store.format1.make
"""

import json
import re
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

from rhythms import Cron, Deadline, ManualClock, Rhythm, Warn
from rhythms.store.migrations import LATEST
from tests.store.format1.program import HERE, STOPPED_AT, install, open_engine, report
from tests.support.postgres import Postgres, find_program

DAY = timedelta(days=1)
START = STOPPED_AT - 3 * DAY


def live_three_days(engine, clock):
    engine.run_until_idle()
    engine.rhythms.put(Rhythm("poll", Cron("0 9 * * *", "UTC"), catchup="skip"))
    engine.deadlines.arm(Deadline("trial:over", START + DAY / 2, "trial.ended"))
    engine.deadlines.arm(Deadline("trial:extended", START + DAY / 2, "trial.ended"))
    engine.deadlines.arm(Deadline("trial:dropped", STOPPED_AT + DAY, "trial.ended"))
    warn = Warn(["4d", "1d"], "trial.ending")
    engine.deadlines.arm(
        Deadline("trial:open", STOPPED_AT + 2 * DAY, "trial.ended", {"plan": "pro"}, warn=warn)
    )
    engine.run_until(START + DAY)

    engine.rhythms.pause("digest")
    engine.rhythms.retime("pulse", phase="07:30")
    engine.deadlines.cancel("trial:dropped")
    engine.deadlines.arm(Deadline("trial:extended", STOPPED_AT + 30 * DAY, "trial.ended"))
    # It is down for a day, which leaves late and missed ticks in the history.
    clock.advance("25h")
    engine.run_until_idle()

    engine.emit("user.signed_up", {"id": 7}, key="user-7")
    engine.emit("order.paid", key="order-1")
    engine.run_until(STOPPED_AT - timedelta(minutes=1))
    engine.emit("sync.wanted")
    engine.run_until(STOPPED_AT)
    engine.stop()
    engine.emit("user.left", {"id": 3})


def write_fixtures(name, url, folder):
    clock = ManualClock(START)
    with closing(open_engine(install(folder), url, clock, [])) as engine:
        live_three_days(engine, clock)
        (HERE / f"{name}.jsonl").write_text("\n".join(engine.export()) + "\n", "utf-8")
        parts = (f"{json.dumps(k)}: {json.dumps(v)}" for k, v in report(engine).items())
        (HERE / f"{name}.report.json").write_text("{\n" + ",\n".join(parts) + "\n}\n", "utf-8")


def main(scratch):
    assert LATEST == 1, "put the source of release 0.1.0 first on PYTHONPATH"
    write_fixtures("sqlite", f"sqlite:///{scratch}/old.db", scratch / "sqlite")
    with closing(sqlite3.connect(scratch / "old.db")) as connection:
        (HERE / "sqlite.sql").write_text("\n".join(connection.iterdump()) + "\n", "utf-8")
    with Postgres() as server:
        write_fixtures("postgresql", server.url(), scratch / "postgresql")
        command = [find_program("pg_dump"), "--inserts", "--no-owner", server.url()]
        dump = subprocess.check_output(command, encoding="utf-8")
    # Comments, psql's own commands and settings that older servers lack are left out.
    statements = re.sub(r"(?m)^(--.*|\\.*|SET .*|)\n", "", dump)
    (HERE / "postgresql.sql").write_text(statements, "utf-8")


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        patch("socket.gethostname", return_value="web-1"),
        patch("rhythms.engine.presence.this_machine", return_value="web-1"),
    ):
        main(Path(folder))
