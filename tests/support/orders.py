"""Runs of Python workflows in the states that an operator looks at."""

from rhythms import StepFailed

SECRET = "sesame-4f9a7c21"


def waiting(engine, monkeypatch):
    """A run with a result and 30 children, of which the last has failed. It waits for a signal."""
    monkeypatch.setenv("VENDOR_TOKEN", SECRET)

    def quote() -> dict:
        return {"price": 990, "token": SECRET}

    @engine.task
    def pack(box: int) -> int:
        if box == 29:
            raise ValueError("<b>torn")
        return box

    @engine.workflow()
    def order(run):
        run.step(quote)
        run.join([run.start(pack, box) for box in range(30)], return_exceptions=True)
        run.wait_for("paid", match={"order": 7, "token": SECRET}, timeout="3d")

    handle = order.enqueue()
    engine.run_until_idle()
    return handle.status().id


def compensated(engine):
    """A run that failed once and then undid its first step, and the steps that it takes next."""
    taken, faults = [], [OSError("no van")]

    def reserve():
        taken.append("reserve")

    def ship():
        taken.append("ship")
        if faults:
            raise faults.pop()

    def release():
        taken.append("release")

    @engine.workflow()
    def deliver(run):
        run.step(reserve)
        try:
            run.step(ship)
        except StepFailed:
            run.step(release)
            raise

    handle = deliver.enqueue()
    engine.run_until_idle()
    assert taken == ["reserve", "ship", "release"]
    taken.clear()
    return handle.status().id, taken
