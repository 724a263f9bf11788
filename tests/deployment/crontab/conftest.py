import time

import pytest


@pytest.fixture(autouse=True)
def _host_in_lisbon():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "Europe/Lisbon")
        time.tzset()
        yield
    time.tzset()
