import json
import logging
from datetime import timedelta

import pytest

from tests.support.discord import TOKEN, WEBHOOK_ID, DiscordServer, rate_limited
from tests.support.http import HANG_UP, Answer, cut_short, not_gzip

PARAGRAPHS = [f"{number} " + "word " * 300 + "end" for number in range(3)]
LONG = "\n\n".join(PARAGRAPHS)


@pytest.fixture
def discord(bench, clock):
    with DiscordServer(clock) as server:
        bench.variables["HOOK"] = server.url
        yield server


def post(bench, text, step=(), **keys):
    keys = {"webhook": "${HOOK}", "content": "{{ signal.payload.text }}", **keys}
    return bench.start({"name": "post", "discord": keys, **dict(step)}, payload={"text": text})


def test_a_message_is_posted_and_confirmed(bench, discord):
    bench.variables["HOOK"] += "?thread_id=7"
    run = post(bench, 'Guten "Morgen" ☀', username="Obadiah")
    [message] = discord.messages
    assert (message.content, message.body["username"]) == ('Guten "Morgen" ☀', "Obadiah")
    assert message.query == {"wait": "true", "thread_id": "7"}
    assert json.loads(run.steps["post"].output) == {"ids": ["1001"]}


def test_embeds_go_with_the_last_part(bench, discord):
    post(bench, LONG, embeds=[{"title": "{{ signal.name }}", "color": 5}])
    embeds = [message.body.get("embeds") for message in discord.messages]
    assert embeds == [None, None, [{"title": "go", "color": 5}]]


def test_a_429_on_the_second_part_waits_and_resumes_there(bench, discord):
    discord.script += [None, rate_limited(0.75)]
    run = post(bench, LONG)
    assert (run.state, discord.contents) == ("retrying", PARAGRAPHS[:1])
    assert "(part 2 of 3)" in run.error
    bench.wait("1m")
    assert (run.state, discord.contents) == ("succeeded", PARAGRAPHS)
    assert discord.messages[1].at - discord.messages[0].at == timedelta(seconds=0.75)


@pytest.mark.parametrize("version", ["", "v6/", "v9/", "v10/"])
def test_a_wait_is_read_in_seconds_whatever_version_the_url_names(bench, clock, version):
    with DiscordServer(clock, bucket=(1, 1.5)) as discord:
        bench.variables["HOOK"] = discord.url.replace("/api/", f"/api/{version}")
        post(bench, "hello")
        bench.emit(payload={"text": "again"})
        bench.wait("1h")
    first, second = discord.messages
    assert second.at - first.at == timedelta(seconds=1.5)
    assert all(each.target.startswith("/api/v10/webhooks/") for each in discord.requests)


@pytest.mark.parametrize("answer", [cut_short(), not_gzip()])
def test_a_part_whose_confirmation_is_broken_is_not_posted_again(bench, discord, answer):
    discord.script.append(answer)
    run = post(bench, LONG)
    assert run.state == "succeeded"
    assert [request.json["content"] for request in discord.requests] == PARAGRAPHS
    assert json.loads(run.steps["post"].output) == {"ids": [None, "1001", "1002"]}


def test_a_part_that_gets_through_renews_the_retries(bench, clock):
    with DiscordServer(clock, bucket=(1, 60)) as discord:
        bench.variables["HOOK"] = discord.url
        run = post(bench, LONG, step={"retries": 1})
        bench.wait("2m")
    assert (run.state, discord.contents) == ("succeeded", PARAGRAPHS)


def test_a_limit_that_the_headers_foretell_is_not_hit(bench):
    with DiscordServer(bucket=(1, 0.1)) as discord:
        bench.variables["HOOK"] = discord.url
        post(bench, LONG)
    assert (discord.contents, len(discord.requests)) == (PARAGRAPHS, 3)


def test_an_outage_of_hours_is_outlasted_without_composing_again(bench, discord):
    discord.script += [HANG_UP, Answer(502, "<html>Bad gateway</html>")] * 10
    run = bench.start(
        {"name": "compose", "run": "echo x >> composed; echo brief"},
        {
            "name": "post",
            "discord": {"webhook": "${HOOK}", "content": "{{ steps.compose.output }}"},
        },
    )
    bench.wait("3h")
    assert run.state == "retrying"
    bench.wait("2h")
    assert (run.state, discord.contents) == ("succeeded", ["brief"])
    assert (bench.folder / "composed").read_text() == "x\n"


@pytest.mark.parametrize(
    ("mistake", "keys", "error"),
    [
        (WEBHOOK_ID, {}, "404 Unknown Webhook: the webhook is unknown"),
        (TOKEN, {}, "401 Invalid Webhook Token: the webhook's token is wrong"),
        ("no mistake", {"username": "x" * 81}, "400 Invalid Form Body {'username'"),
        ("no mistake", {"content": " "}, "the message is empty"),
        ("http://", {}, "${HOOK} is not a URL"),
    ],
)
def test_a_lasting_fault_fails_at_once_and_says_so(bench, discord, mistake, keys, error):
    bench.variables["HOOK"] = discord.url.replace(mistake, "1")
    run = post(bench, "hello", **keys)
    assert run.state == "failed"
    assert error in run.error


def test_without_its_variable_the_run_says_exactly_that(bench):
    run = post(bench, "hello")
    assert (run.state, run.error) == (
        "failed",
        "post: HOOK is not set; put it in the deployment's .env file or in the environment",
    )


def test_mentions_are_off_by_default(bench, discord):
    post(bench, "@everyone <@1> <@&2>")
    assert [(each.content, each.pings) for each in discord.messages] == [
        ("@everyone <@1> <@&2>", [])
    ]


def test_with_mentions_on_only_the_files_own_ping(bench, discord):
    text = "@everyone x@here.org <@1> <@!1> <@&2> ops@example.org"
    post(
        bench,
        text,
        content="<@&9> {{ signal.payload.text }}",
        mentions=["users", "Roles", "everyone"],
    )
    [message] = discord.messages
    assert message.pings == ["<@&9>"]
    assert message.content.replace("\u200b", "") == f"<@&9> {text}"
    assert message.content.endswith("ops@example.org")


def test_the_url_is_redacted_everywhere(bench, discord, caplog):
    caplog.set_level(logging.DEBUG)
    discord.script.append(Answer(400, {"message": f"Bad request to {discord.url}?wait=true"}))
    run = post(bench, "hello")
    assert "Bad request to [redacted]" in run.error
    assert TOKEN not in caplog.text
    assert TOKEN.encode() not in bench.stored()
