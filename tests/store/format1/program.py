"""A user's program, which both release 0.1.0 and this one run. It uses only the public API."""

import json
import shutil
from dataclasses import fields, is_dataclass
from datetime import UTC, datetime
from pathlib import Path

from rhythms import Engine, Every
from rhythms.schedule import Schedule

HERE = Path(__file__).parent
# When release 0.1.0 stopped, after three days.
STOPPED_AT = datetime(2027, 1, 7, 12, 30, tzinfo=UTC)


def install(folder):
    shutil.copytree(HERE / "jobs", folder)
    (folder / ".env").write_text("ARCHIVE_DIR=/srv/archive\n")
    return folder


def open_engine(folder, database, clock, received):
    engine = Engine.from_deployment(folder, database, clock)

    @engine.on(["pulse", "digest", "trial.*", "user.*", "poll"], name="record")
    def record(signal):
        received.append(signal)

    @engine.scheduled(Every("12h"), name="sweep")
    def sweep(signal):
        received.append(signal)

    return engine


def report(engine):
    """All that the engine says of its state, as JSON values."""
    rhythms, deliveries = engine.rhythms.list(), engine.deliveries.list()
    found = {
        "rhythms": rhythms,
        "history": {each.name: engine.rhythms.history(each.name) for each in rhythms},
        "deadlines": engine.deadlines.list(pending=False),
        "signals": engine.signals.list(),
        "receptors": engine.receptors.list(),
        "deliveries": deliveries,
        "journals": [engine.deliveries.journal(each.id) for each in deliveries],
        "counts": [engine.rhythms.count(), engine.deliveries.count(), engine.deadlines.count()],
    }
    return json.loads(json.dumps(found, default=_plain))


def _plain(value):
    if isinstance(value, Schedule):
        return value.describe()
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return dict(value) if hasattr(value, "keys") else str(value)
