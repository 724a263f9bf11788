import html
import re

import pytest

from rhythms.actions import Workspace
from rhythms.app.registry import Declared
from rhythms.pipelines import Workflow

PAINTED = r"printf '\033[1;31m<b>no</b>\033[0m\033]0;title\007\n'"


@pytest.fixture
def run_id(engine, tmp_path):
    steps = [{"name": "long", "run": f"seq 40000; {PAINTED}"}, {"name": "short", "run": PAINTED}]
    receptor = Workflow(name="job", on="go", steps=steps).receptor(Workspace(tmp_path))
    engine.declare(Declared("module:jobs", receptor, None))
    engine.emit("go")
    engine.run_until_idle()
    return engine.deliveries.list()[0].id


def test_the_api_pages_through_output_and_leaves_only_colours(client, run_id):
    url = f"/api/runs/{run_id}/output"
    assert [each["step"] for each in client.get(f"{url}/tries").json()] == ["long", "short"]
    first = client.get(url, params={"step": "long", "after": 0, "limit": 5}).json()
    second = client.get(url, params={"step": "long", "after": first["end"], "limit": 5}).json()
    assert [page["parts"][0]["text"] for page in (first, second)] == ["1\n2\n", "3\n4\n"]
    coloured = "\x1b[1;31m<b>no</b>\x1b[0m"
    assert client.get(url).json()["parts"] == [{"stream": "stdout", "text": f"{coloured}\n"}]
    assert client.get(f"{url}?raw=true").json()["parts"][0]["text"] == f"{coloured}\x1b]0;title\a\n"
    assert [each["line"] for each in client.get(f"{url}/matches?text=39999").json()] == ["39999"]
    assert client.get(f"{url}?step=other").status_code == 404
    assert client.get(f"{url}?after=1&before=2").status_code == 422


def test_pages_show_colours_and_keep_markup_as_text(client, run_id):
    painted = '<span class="ansi-bold ansi-red">&lt;b&gt;no&lt;/b&gt;</span>'

    def follow(page, words):
        return client.get(html.unescape(re.search(f'href="([^"]*)">{words}<', page)[1])).text

    page = client.get(f"/runs/{run_id}").text
    assert page.count(painted) == 2
    assert "\x1b" not in page
    end = follow(page, "All output")
    assert f"40000\n{painted}" in end
    assert ">1\n2\n3\n" in follow(end, "Earlier")
