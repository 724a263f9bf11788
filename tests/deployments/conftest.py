import shutil
from pathlib import Path

import pytest

from rhythms import Engine
from tests.support.discord import DiscordServer

DEPLOYMENTS = Path(__file__).parents[2] / "deployments"


@pytest.fixture
def example(tmp_path):
    """Copies an example, without whatever its reader's own runs have left in it."""
    left = shutil.ignore_patterns(".*", "__pycache__", "backups", "outbox", "active")
    return lambda name: shutil.copytree(DEPLOYMENTS / name, tmp_path / name, ignore=left)


@pytest.fixture
def boot(clock):
    """Boots a folder, after stopping the engine that was booted before."""
    engines = []

    def boot(folder):
        for engine in engines:
            engine.close()
        engines.append(Engine.from_deployment(folder, clock=clock))
        engines[-1].run_until_idle()
        return engines[-1]

    yield boot
    for engine in engines:
        engine.close()


@pytest.fixture
def discord(clock, monkeypatch):
    with DiscordServer(clock) as server:
        monkeypatch.setenv("DISCORD_WEBHOOK_URL", server.url)
        yield server
