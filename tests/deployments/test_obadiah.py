"""The morning brief, from its YAML file to a server that enforces Discord's limits."""

import re
from datetime import UTC, datetime

import pytest

from rhythms import Cron, Deadline, ManualClock, Rhythm
from tests.support.command import call, running
from tests.support.http import Answer


def march(day, hour=0, minute=0):
    return datetime(2027, 3, day, hour, minute, tzinfo=UTC)


@pytest.fixture
def clock():
    return ManualClock(march(26, 12))


@pytest.fixture
def folder(example):
    return example("obadiah")


def test_the_first_boot_seeds_the_pulse_and_later_boots_change_nothing(boot, folder, clock):
    (first,) = boot(folder).rhythms.list()
    assert (first.name, first.next_fire_at) == ("morning.pulse", march(27, 5))
    clock.advance("1h")
    engine = boot(folder)
    assert (engine.rhythms.list(), engine.apply()) == ([first], [])


def test_the_brief_arrives_at_six_on_both_sides_of_the_change_of_clocks(boot, folder, discord):
    boot(folder).run_until(march(28, 12))
    assert [message.at for message in discord.messages] == [march(27, 5), march(28, 4)]
    assert discord.contents[1] == (
        "**Good morning. It is Sunday, 28 March 2027.**\n\n"
        "Nothing else is due today.\n\n"
        "Nothing failed or was missed overnight."
    )


def test_after_three_days_asleep_it_arrives_once(boot, folder, discord, clock):
    engine = boot(folder)
    clock.advance("3d")
    engine.run_until_idle()
    (record,) = engine.rhythms.history("morning.pulse")
    assert (record.was_catchup, record.missed_count, record.success) == (True, 2, True)
    (content,) = discord.contents
    assert "Monday, 29 March 2027" in content
    assert "- morning.pulse missed 2 ticks" in content
    engine.run_until(march(30, 12))
    assert "Nothing failed or was missed" in discord.contents[1]


def test_it_tells_what_is_due_and_what_failed(boot, folder, discord):
    (folder / "workflows/sync.yaml").write_text(
        "{name: sync, schedule: '0 3 * * *', steps: [{name: pull, run: 'exit 4'}]}"
    )
    engine = boot(folder)
    engine.rhythms.put(Rhythm("water @everyone", Cron("0 9,18 * * *")))
    engine.deadlines.arm(Deadline("tax return", march(27, 22), "due"))
    engine.deadlines.arm(Deadline("tomorrow's", march(27, 23, 30), "due"))
    engine.run_until(march(27, 5))
    (message,) = discord.messages
    assert message.content.splitlines()[2:] == [
        "**Due today**",
        "- 09:00 water @everyone, and 1 more of it",
        "- 23:00 tax return (deadline)",
        "",
        "**Overnight**",
        "- sync failed: pull: exited with status 4",
    ]
    assert message.pings == []


def test_a_retry_of_the_post_does_not_compose_again(boot, folder, discord):
    discord.script += [Answer(503, "")]
    engine = boot(folder)
    engine.run_until(march(27, 5))
    (folder / "compose_brief.py").unlink()
    engine.run_until(march(27, 5, 1))
    assert "Saturday, 27 March" in discord.contents[0]


def test_without_the_webhook_it_says_so(boot, folder, monkeypatch, capsys, tmp_path):
    monkeypatch.delenv("DISCORD_WEBHOOK_URL", raising=False)
    missing = "DISCORD_WEBHOOK_URL is not set"
    assert missing in call(capsys, "check", folder).err
    with running(tmp_path / "log", "run", folder, "--db", tmp_path / "other.db") as run:
        run.wait_for(missing)
    engine = boot(folder)
    engine.run_until(march(27, 5))
    assert missing in engine.deliveries.list("failed")[0].error


def test_entrainment_turns_on_as_the_readme_says(folder, capsys):
    template = folder / "rhythms/morning-pulse.yaml"
    plain = template.read_text()
    fires = []
    for block in re.findall(r"```yaml\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL):
        template.write_text(plain.replace("entrainment: null\n", block))
        span = "--from", "2027-03-01", "--until", "2d", "--emit", "user.awake@2027-03-01 07:30"
        fires.append(call(capsys, "simulate", folder, *span, "--json").json["happenings"][-1]["at"])
    # The sun rises at 06:51 in Berlin, and one cue moves the phase by at most 20 minutes.
    assert [at[:16] for at in fires] == ["2027-03-02T05:21", "2027-03-02T05:20"]
