"""A deployment to which a little of everything has happened."""

from datetime import timedelta
from types import SimpleNamespace

from rhythms import Cron, Deadline, Period, Rhythm, Step, Workflow

TOKEN = "the-full-token"
READ_TOKEN = "the-read-only-token"


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def populate(engine, clock):
    """From Monday noon, the engine is up until 14:30, down until 17:30, and up again.

    So "hourly" is on time at 13:00 and 14:00, misses 15:00 and 16:00, and catches 17:00 up. The
    backup of 14:00 has failed, and goes on failing while `disk.full`.
    """
    disk = SimpleNamespace(full=True)

    def dump():
        if disk.full:
            raise OSError("no space left")
        return "dumped"

    steps = [Step(name="prepare", call=lambda: "14 tables"), Step(name="dump", call=dump)]
    engine.include(Workflow(name="backup", on="nightly", steps=steps))
    engine.include(Workflow(name="welcome", on="joined", steps=[Step(name="wait", sleep="3d")]))
    engine.on("hourly", name="chime")(lambda signal: "chimed")
    engine.rhythms.put(Rhythm("hourly", Cron("0 * * * *")))
    engine.rhythms.put(Rhythm("nightly", Period("daily", phase="15:00", timezone="Europe/Berlin")))
    engine.deadlines.arm(Deadline("trial:42", clock.now() + timedelta(hours=9), "trial.ended"))
    engine.run_until(clock.now() + timedelta(hours=2, minutes=30))
    clock.advance("3h")
    joined = engine.emit("joined", {"user": 42})
    engine.run_until_idle()
    (failed,), (asleep,) = engine.deliveries.list("failed"), engine.deliveries.list("sleeping")
    return SimpleNamespace(disk=disk, failed=failed.id, asleep=asleep.id, joined=joined)
