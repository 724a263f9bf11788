"""The tools, through the SDK's client."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from mcp import Client

from rhythms import Cron, InvalidInput, ManualClock, Rhythm, SystemClock
from rhythms.app.reminders.allowance import Allowance
from rhythms.app.reminders.operations import Reminders
from rhythms.integrations.mcp import serve
from rhythms.integrations.mcp.tools import create_server


class Refused(Exception):
    pass


class Agent:
    """Calls tools by name, each on a connection of its own."""

    def __init__(self, engine, **allowance):
        self.server = create_server(Reminders(engine, Allowance(**allowance)))

    def __getattr__(self, tool):
        async def call(arguments):
            async with Client(self.server) as client:
                return await client.call_tool(tool, arguments)

        def answer(**arguments):
            result = asyncio.run(call(arguments))
            if result.is_error:
                raise Refused(result.content[0].text)
            return result.structured_content

        return answer

    def remind(self, key, **when):
        return self.create_reminder(**{"key": key, "message": f"see to {key}"} | when)

    def unread(self):
        return [(each["key"], each["earlier"]) for each in self.read_inbox()["unread"]]

    def acknowledge_all(self):
        self.acknowledge(ids=[each["id"] for each in self.read_inbox()["unread"]])

    def keys(self):
        return [each["key"] for each in self.list_reminders()["reminders"]]


both_databases = pytest.mark.parametrize("database", ["sqlite", "postgres"], indirect=True)


@pytest.fixture
def database(request):
    return request.getfixturevalue(f"{getattr(request, 'param', 'sqlite')}_url")


@pytest.fixture
def connect(make_engine):
    """A new server, on an engine of its own that never runs."""
    return lambda **allowance: Agent(make_engine(timezone="Europe/Berlin"), **allowance)


@pytest.fixture
def agent(connect):
    return connect()


@pytest.fixture
def wait(engine, clock):
    return lambda **span: engine.run_until(clock.now() + timedelta(**span))


def test_every_tool_describes_itself_and_says_whether_it_writes(agent):
    async def tools():
        async with Client(agent.server) as client:
            return (await client.list_tools()).tools

    found = asyncio.run(tools())
    assert all(tool.description and tool.output_schema for tool in found)
    assert {tool.name for tool in found if not tool.annotations.read_only_hint} == {
        "create_reminder",
        "snooze_reminder",
        "cancel_reminder",
        "acknowledge",
    }


def test_looking_writes_nothing(agent, tmp_path):
    assert agent.current_time(timezone="asia/tokyo")["now"]["local"] == "2027-01-04T21:00:00+09:00"
    preview = agent.preview_schedule(cron="0 9 * * SAT", count=2)
    assert preview["schedule"] == "at 09:00 on every Saturday, Europe/Berlin"
    assert [each["utc"] for each in preview["fires"]] == [
        "2027-01-09T08:00:00Z",
        "2027-01-16T08:00:00Z",
    ]
    assert agent.keys() == agent.unread() == list(tmp_path.iterdir()) == []


def test_creation_echoes_the_time_and_says_if_no_engine_is_running(agent, engine):
    answer = agent.remind("dentist", at="2027-01-05 9am")
    assert answer["reminder"]["next_fire"] == {
        "local": "2027-01-05T09:00:00+01:00",
        "weekday": "Tuesday",
        "timezone": "Europe/Berlin",
        "utc": "2027-01-05T08:00:00Z",
    }
    assert not answer["engine_running"]
    assert "No engine is running" in answer["warning"]
    with engine:
        answer = agent.remind("tea", delay="3m")
    assert (answer["engine_running"], answer["warning"]) == (True, None)


def test_the_same_request_again_moves_nothing_and_another_is_refused(agent, wait, received):
    first = agent.remind("tea", delay="3m")
    wait(minutes=2)
    again = agent.remind("tea", delay="3m")
    assert (again["result"], again["reminder"]) == ("already exists", first["reminder"])
    with pytest.raises(Refused, match="key of a different reminder"):
        agent.remind("tea", delay="4m")
    wait(minutes=2)
    assert agent.remind("tea", delay="3m")["reminder"]["state"] == "completed"
    wait(hours=1)
    assert [(s.name, s.payload["message"]) for s in received] == [("agent.reminder", "see to tea")]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"at": "2027-01-04 12:35"}, "is in the past"),
        ({"delay": "0s"}, "is in the past"),
        ({"at": "06:24"}, "not a real date and time"),
        ({"delay": "soon"}, "soon"),
        ({"delay": "6000w"}, "the limit is 100 years"),
        ({"at": "9999-12-31T23:59Z"}, "the limit is 100 years"),
        ({"cron": "0 0 30 2 *"}, "would never fire"),
        ({}, "exactly one way; given: none"),
        ({"delay": "1h", "cron": "0 9 * * *"}, "given: delay, cron"),
        ({"delay": "1h", "timezone": "Europe/Berln"}, "Europe/Berlin"),
        ({"every": "10s"}, "twice in 10s; the shortest interval is 1m"),
        ({"delay": "1h", "signal": "deploy.now"}, "may not emit"),
        ({"delay": "1h", "message": "x" * 4_001}, "the limit is 4,000"),
        ({"delay": "1h", "data": {"x": "x" * 4_000}}, "the limit is 4,000"),
        ({"delay": "1h", "key": "k" * 101}, "the limit is 100"),
        ({"delay": "1h", "key": " "}, "not empty"),
    ],
)
def test_a_refusal_names_its_cause_and_the_present(agent, arguments, cause):
    with pytest.raises(Refused, match=cause) as refusal:
        agent.remind(**{"key": "tea"} | arguments)
    assert "It is now Monday 2027-01-04T13:00:00+01:00" in str(refusal.value)
    assert agent.keys() == []


def test_a_misnamed_argument_is_refused_and_not_dropped(agent):
    with pytest.raises(Refused, match=r"no argument 'tz'; it takes key, .*timezone"):
        agent.remind("standup", cron="0 9 * * *", tz="Asia/Tokyo")
    assert agent.keys() == []


def test_the_shortest_interval_holds_between_any_two_ticks(connect):
    agent = connect(shortest_interval="1d")
    with pytest.raises(Refused, match="twice in 1m"):
        agent.remind("pair", cron="0,1 9 1 1 *")
    assert agent.remind("daily", cron="0 9 * * *")["result"] == "created"


def test_it_emits_what_it_is_allowed_and_never_the_engines_own(connect, wait, received):
    agent = connect(signals=["*"])
    agent.remind("build", delay="1m", signal="ci.check", data={"run": 7})
    with pytest.raises(Refused, match="may not emit"):
        agent.remind("alarm", delay="1m", signal="rhythms.failed")
    wait(minutes=1)
    assert [(s.name, s.payload["data"]) for s in received] == [("ci.check", {"run": 7})]


@both_databases
def test_the_inbox_outlasts_the_server_and_the_retention_of_history(connect, engine, clock):
    connect().remind("tea", delay="3m")
    engine.run_until_idle()
    for _ in range(12):
        engine.run_until(clock.now() + timedelta(days=5))
    assert connect().unread() == [("tea", 0)]
    connect().acknowledge_all()
    assert connect().unread() == []
    assert [each["acknowledged"] for each in connect().reminder_history(key="tea")["fires"]] == [
        True
    ]


def test_a_recurring_reminder_has_one_entry_however_often_it_fires(agent, engine, clock, wait):
    agent.remind("water", every="1h")
    wait(hours=3)
    clock.advance("4h")
    engine.run_until_idle()
    assert agent.unread() == [("water", 6)]
    assert [each["missed"] for each in agent.reminder_history(key="water")["fires"]] == [3, 0, 0, 0]


def test_a_fire_between_reading_and_acknowledging_is_not_lost(agent, wait):
    agent.remind("water", every="1h")
    wait(hours=1)
    (seen,) = agent.read_inbox()["unread"]
    wait(hours=1)
    (left,) = agent.acknowledge(ids=[seen["id"]])["unread"]
    assert (left["due"]["utc"], left["earlier"]) == ("2027-01-04T14:00:00Z", 0)


@both_databases
def test_a_snoozed_reminder_leaves_the_inbox_and_comes_back(agent, wait):
    agent.remind("tea", delay="3m")
    wait(minutes=3)
    with pytest.raises(Refused, match="snooze it for longer"):
        agent.snooze_reminder(key="tea", delay="5s")
    snoozed = agent.snooze_reminder(key="tea", delay="10m")["reminder"]
    assert snoozed["next_fire"]["utc"] == "2027-01-04T12:13:00Z"
    assert agent.unread() == []
    wait(minutes=10)
    assert agent.unread() == [("tea", 0)]


@pytest.mark.parametrize("when", [{"cron": "0 * * * *"}, {"every": "1h"}])
def test_a_recurring_reminder_carries_on_after_a_snooze(agent, wait, received, when):
    usual = agent.remind("water", **when)["reminder"]["schedule"]
    assert agent.snooze_reminder(key="water", delay="150m")["reminder"]["schedule"] == usual
    wait(hours=4)
    assert [f"{each.intended_at:%H:%M}" for each in received] == ["14:30", "15:00", "16:00"]


@both_databases
def test_history_says_what_became_of_a_fires_work(agent, engine, make_engine, clock):
    agent.remind("water", every="1h")
    firer = make_engine()
    firer.run_until(clock.now() + timedelta(hours=1))
    engine.on("*", name="push")(lambda signal: None)
    engine.apply()
    firer.run_until(clock.now() + timedelta(hours=2))
    engine.run_until_idle()
    fires = agent.reminder_history(key="water")["fires"]
    assert [each["outcome"] for each in fires] == ["succeeded", "superseded", None]


def test_a_snooze_does_not_undo_an_operators_pause(agent, engine):
    agent.remind("water", every="1h")
    engine.rhythms.pause("agent:default:water")
    with pytest.raises(Refused, match="is paused"):
        agent.snooze_reminder(key="water", delay="1h")


def test_a_cancelled_reminder_is_gone_and_its_key_is_free(agent, wait, received):
    agent.remind("water", every="1h")
    wait(hours=1)
    assert agent.cancel_reminder(key="water")["reminder"]["state"] == "cancelled"
    wait(hours=2)
    assert (len(received), agent.unread()) == (1, [])
    assert agent.remind("water", every="2h")["result"] == "created"
    assert agent.unread() == []


def test_an_agent_sees_and_touches_only_its_own(connect, engine, wait):
    bot, botany = connect(agent="bot"), connect(agent="botany")
    engine.rhythms.put(Rhythm("payroll", Cron("0 6 * * *")))
    botany.remind("surprise", delay="1m")
    wait(minutes=1)
    (theirs,) = botany.read_inbox()["unread"]
    assert bot.keys() == bot.unread() == []
    for key in ("surprise", "surprize", "payroll", "agent:botany:surprise"):
        for tool in (bot.cancel_reminder, bot.reminder_history, bot.snooze_reminder):
            with pytest.raises(Refused, match=f'no reminder with the key "{key}". It is now'):
                tool(key=key)
    with pytest.raises(Refused, match="not an id from your inbox"):
        bot.acknowledge(ids=[theirs["id"]])
    assert botany.unread() == [("surprise", 0)]


def test_the_quota_counts_what_is_unread_and_what_is_kept_stays_bounded(connect, engine, wait):
    agent = connect(quota=2)
    for batch in "bcd":
        for number in "12":
            agent.remind(batch + number, delay=f"{number}m")
        wait(minutes=2)
        with pytest.raises(Refused, match="the quota is 2"):
            agent.remind("more", delay="1m")
        agent.acknowledge_all()
    assert agent.keys() == ["c1", "c2", "d1", "d2"]
    with engine._context.read() as tx:
        assert len(tx.key_values.all("agent:default:")) == 4
    for key in ("c1", "c2", "c1"):
        agent.snooze_reminder(key=key, delay="1h")
    with pytest.raises(Refused, match="the quota is 2"):
        agent.snooze_reminder(key="d1", delay="1h")


@both_databases
def test_servers_that_race_do_not_pass_the_quota(connect, engine):
    engine.apply()

    def remind(key):
        try:
            return connect(quota=2).remind(key, delay="1h")["result"]
        except Refused as refusal:
            return "full" if "quota" in str(refusal) else refusal

    with ThreadPoolExecutor(5) as pool:
        assert sorted(pool.map(remind, "abcde")) == ["created"] * 2 + ["full"] * 3


@pytest.mark.parametrize(
    "options", [{"agent": "bot:x"}, {"agent": ""}, {"quota": 0}, {"shortest_interval": "soon"}]
)
def test_a_bad_allowance_is_refused_before_anything_is_served(engine, options):
    with pytest.raises(InvalidInput, match=next(iter(options))):
        serve(engine, **options)


def test_a_missing_extra_is_named(engine, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(InvalidInput, match=r"rhythms-engine\[mcp\]"):
        serve(engine)


def test_the_example_talks_to_the_command_over_standard_input(
    example, launch, make_engine, database
):
    earlier = make_engine(clock=ManualClock(SystemClock().now() - timedelta(hours=1)))
    Agent(earlier, agent="chef").remind("oven", delay="5m")
    earlier.run_until(earlier.clock.now() + timedelta(minutes=5))
    earlier.stop()
    client = launch(example("agent"), "remind.py", DATABASE_URL=database)
    assert client.wait(60) == 0
    assert client.log.read_text().startswith("due: see to oven\ncreated No engine is running")
    chef = Agent(earlier, agent="chef")
    assert (chef.keys(), chef.unread()) == (["tea", "oven"], [])
