"""Runs one workflow, "job", in a real engine on a SQLite file, in Berlin."""

import pytest

from rhythms.actions import Workspace
from rhythms.app.registry import Declared
from rhythms.pipelines import Workflow
from rhythms.schedule import parse_duration
from rhythms.workflows.journal import summarize

ZONE = "Europe/Berlin"


class Run:
    """A run, as it stands whenever it is asked."""

    def __init__(self, bench, signal_id):
        self._bench = bench
        self.signal_id = signal_id
        [delivery] = bench.engine.deliveries.list(receptor="job", signal_id=signal_id)
        self.id = delivery.id

    @property
    def delivery(self):
        return self._bench.engine.deliveries.get(self.id)

    @property
    def state(self):
        return self.delivery.state

    @property
    def error(self):
        return self.delivery.error

    @property
    def kinds(self):
        return [event.kind for event in self._bench.engine.deliveries.journal(self.id)]

    @property
    def steps(self):
        return {
            step.name: step for step in summarize(self._bench.engine.deliveries.journal(self.id))
        }

    @property
    def states(self):
        return {name: step.state for name, step in self.steps.items()}


class Bench:
    """`variables` stand for the deployment's .env, and `noted` lists the `noting` steps taken."""

    def __init__(self, folder, clock, make_engine):
        self.folder = folder
        self.clock = clock
        self.variables = {}
        self.noted = []
        self._make_engine = make_engine
        self.engine = make_engine(timezone=ZONE)

    def declare(self, *steps, **keys):
        workflow = Workflow(**{"name": "job", "on": "go", "steps": steps, **keys})
        receptor = workflow.receptor(Workspace(self.folder, self.variables, ZONE))
        self.engine.declare(Declared("module:bench", receptor, workflow.rhythm(ZONE)))

    def emit(self, payload=None, wait=True):
        run = Run(self, self.engine.emit("go", payload))
        if wait:
            self.engine.run_until_idle()
        return run

    def start(self, *steps, payload=None, **keys):
        self.declare(*steps, **keys)
        return self.emit(payload)

    def do(self, payload=None, **step):
        """Run one step, and return its summary."""
        return self.start({"name": "only", **step}, payload=payload).steps["only"]

    def wait(self, duration):
        self.engine.run_until(self.clock.now() + parse_duration(duration))

    def restart(self, *steps, **keys):
        self.engine.close()
        self.engine = self._make_engine(timezone=ZONE)
        self.declare(*steps, **keys)
        self.engine.run_until_idle()

    def noting(self, name, failures=0, **keys):
        """A step that notes its name, and fails the first `failures` times."""

        def note():
            self.noted.append(name)
            if self.noted.count(name) <= failures:
                raise RuntimeError(f"{name} broke")

        return {"name": name, "call": note, **keys}

    def stored(self):
        """Every byte of the database."""
        files = list(self.folder.glob("rhythms.db*"))
        assert files
        return b"".join(file.read_bytes() for file in files)


@pytest.fixture
def bench(tmp_path, clock, make_engine):
    return Bench(tmp_path, clock, make_engine)
