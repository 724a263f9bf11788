import pytest

from rhythms.schedule import parse_duration
from rhythms.workflows.journal import summarize


class Shop:
    """Deploys versions of one workflow, "order". `done` lists the steps that have run."""

    def __init__(self, make_engine, clock):
        self._make_engine = make_engine
        self._clock = clock
        self.engine = None
        self.done = []
        # By step, how many more times it fails.
        self.failing = {}

    def build(self, function, **options):
        """An engine with this version of the code, which has not booted."""
        engine = self._make_engine(timezone="Europe/Berlin")
        self.workflow = engine.workflow(name="order", **options)(function)
        return engine

    def deploy(self, function, **options):
        if self.engine is not None:
            self.engine.close()
        self.engine = self.build(function, **options)
        self.engine.run_until_idle()

    def start(self, function, *args, **options):
        self.deploy(function, **options)
        self.id = self.workflow.enqueue(*args).id
        self.engine.run_until_idle()

    def wait(self, duration):
        self.engine.run_until(self._clock.now() + parse_duration(duration))

    def retry(self, **options):
        self.engine.deliveries.retry(self.status.id, **options)
        self.engine.run_until_idle()

    def plan(self, **options):
        return self.engine.deliveries.plan_retry(self.status.id, **options)

    def step(self, name):
        def step(*args):
            self.done.append(name)
            if self.failing.get(name):
                self.failing[name] -= 1
                raise RuntimeError(f"{name} broke")

        step.__name__ = name
        return step

    def script(self, text):
        """A function that takes those steps in order. "sleep" is one of a day."""

        def function(run):
            for word in text.split():
                name, *args = word.split(":")
                run.sleep("1d") if name == "sleep" else run.step(self.step(name), *args)

        return function

    @property
    def status(self):
        return self.workflow.handle(self.id).status()

    @property
    def result(self):
        return self.workflow.handle(self.id).result(timeout=0)

    @property
    def journal(self):
        return self.engine.deliveries.journal(self.status.id)

    @property
    def steps(self):
        return {step.name: step for step in summarize(self.journal)}


@pytest.fixture
def shop(make_engine, clock):
    return Shop(make_engine, clock)
