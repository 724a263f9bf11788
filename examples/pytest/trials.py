"""The code under test. It takes the time from the engine's clock."""

from datetime import timedelta

from rhythms import Deadline, Engine


def start_trial(engine: Engine, user: int) -> None:
    ends = engine.clock.now() + timedelta(days=14)
    engine.deadlines.arm(Deadline(f"trial:{user}", ends, "trial.ended", {"user": user}))
