import time
from contextlib import ExitStack, closing

import pytest

from rhythms import Engine, ManualClock
from rhythms.app.check import check
from tests.support.imports import NOW


@pytest.fixture(autouse=True)
def _host_in_lisbon():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "Europe/Lisbon")
        time.tzset()
        yield
    time.tzset()


@pytest.fixture
def start(tmp_path):
    """Opens the imported folder's engine, on a manual clock at the instant of the import."""
    with ExitStack() as stack:

        def start():
            engine = Engine.from_deployment(tmp_path / "jobs", clock=ManualClock(NOW))
            stack.enter_context(closing(engine))
            assert not check(engine).problems
            engine.run_until_idle()
            return engine

        yield start
