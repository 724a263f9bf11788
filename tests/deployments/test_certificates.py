import shutil
from pathlib import Path

import pytest

from rhythms import Engine
from tests.sources.samples import Folder, certificate, day
from tests.support.discord import DiscordServer

EXAMPLE = Path(__file__).parents[2] / "deployments/certificates"
ABOUT = "The certificate of CN=example.org in certs/site.pem"


@pytest.fixture
def folder(tmp_path):
    ignore = shutil.ignore_patterns(".*", "certs")
    return Folder(shutil.copytree(EXAMPLE, tmp_path / "certificates", ignore=ignore))


@pytest.fixture
def discord(folder, clock):
    with DiscordServer(clock) as server:
        folder.write(".env", f"DISCORD_WEBHOOK_URL={server.url}")
        yield server


@pytest.fixture
def engine(folder, clock, discord):
    folder.write("certs/site.pem", certificate(40))
    engine = Engine.from_deployment(folder, clock=clock)
    yield engine
    engine.close()


def test_three_warnings_come_before_the_expiry(engine, discord):
    engine.run_until(day(50))
    warning = f"{ABOUT} expires at 2027-02-13T12:00:00+00:00."
    assert discord.contents == [warning] * 3 + [f"{ABOUT} has expired."]
    assert [(each.at - day(0)).days for each in discord.messages] == [10, 33, 39, 40]
    assert engine.health().healthy


def test_a_renewal_replaces_the_warnings_that_are_left(engine, folder, discord):
    engine.run_until(day(20))
    folder.write("certs/site.pem", certificate(100))
    engine.run_until(day(80))
    assert [(each.at - day(0)).days for each in discord.messages] == [10, 70]


def test_a_renewal_while_the_engine_is_down_raises_no_alarm(engine, folder, discord, clock):
    engine.run_until_idle()
    engine.close()
    folder.write("certs/site.pem", certificate(130))
    clock.advance("45d")
    restarted = Engine.from_deployment(folder, clock=clock)
    restarted.run_until_idle()
    assert (discord.contents, restarted.deadlines.list()[0].at) == ([], day(130))
    restarted.close()
