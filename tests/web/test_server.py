import re
import signal
import subprocess
import sys

import httpx2
import pytest

from rhythms import Cron, InvalidInput, Rhythm, RhythmsError
from rhythms.web.server import web_beside
from tests.web.scene import TOKEN, bearer


def get(url, **options):
    with httpx2.Client(trust_env=False, follow_redirects=True) as client:
        return client.get(url, **options)


def test_it_binds_to_loopback_and_prints_a_link_that_signs_in(engine, capsys):
    with web_beside(engine, "0") as url:
        link = re.fullmatch(r"Dashboard: (http://127\.0\.0\.1:\S+)\n", capsys.readouterr().err)[1]
        assert (get(url).status_code, get(link).status_code) == (401, 200)
        assert get(link, headers={"Host": "rebound.example"}).status_code == 421
    with pytest.raises(httpx2.ConnectError):
        get(url)


def test_a_token_of_the_users_own_is_never_printed(engine, capsys, monkeypatch):
    monkeypatch.setenv("RHYTHMS_TOKEN", TOKEN)
    with web_beside(engine, "127.0.0.1:0") as url:
        assert get(f"{url}/api/rhythms", headers=bearer(TOKEN)).status_code == 200
        with pytest.raises(RhythmsError, match="already in use; choose another"):
            web_beside(engine, url.removeprefix("http://")).__enter__()
    assert TOKEN not in "".join(capsys.readouterr())


def test_a_name_is_decoded_once(engine, monkeypatch):
    monkeypatch.setenv("RHYTHMS_TOKEN", TOKEN)
    engine.rhythms.put(Rhythm("a%2F/history", Cron("0 6 * * *")))
    with web_beside(engine, "0") as url:
        answer = get(f"{url}/api/rhythms/a%252F%2Fhistory", headers=bearer(TOKEN))
    assert answer.json()["name"] == "a%2F/history"


@pytest.mark.parametrize("address", ["", "localhost", "70000", "http://localhost:80", "::1:80"])
def test_a_bad_address_is_refused_with_examples(engine, address):
    with pytest.raises(InvalidInput, match="such as 8080"), web_beside(engine, address):
        pass


def test_a_missing_extra_is_one_line(engine, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastapi", None)
    with pytest.raises(RhythmsError, match=r'install "rhythms-engine\[web\]"$'):
        web_beside(engine, "0").__enter__()


def test_alone_it_serves_until_it_is_told_to_stop():
    program = (
        "from rhythms import Engine; from rhythms.web.server import serve_web; "
        "serve_web(Engine(':memory:'), '0')"
    )
    with subprocess.Popen(
        [sys.executable, "-c", program], stderr=subprocess.PIPE, text=True
    ) as web:
        try:
            assert get(web.stderr.readline().split()[1]).status_code == 200
        finally:
            web.send_signal(signal.SIGTERM)
        assert (web.wait(), web.stderr.read()) == (0, "")
