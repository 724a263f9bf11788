import json

import pytest

from rhythms.model.secrets import redact


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("postgresql://app:p@ss:word@db/x", "postgresql://app:[redacted]@db/x"),
        (
            "https://discord.com/api/v10/webhooks/1/a-B_c?wait",
            "https://discord.com/api/v10/webhooks/[redacted]?wait",
        ),
        (
            "https://hooks.slack.com/services/T1/B2/c3",
            "https://hooks.slack.com/services/[redacted]",
        ),
        ("key whsec_MfKQ9r8G+/= end", "key [redacted] end"),
        ("long-enough/secret and long-enough%2Fsecret", "[redacted] and [redacted]"),
    ],
)
def test_secrets_are_hidden(monkeypatch, text, expected):
    monkeypatch.setenv("APP_SECRET", "long-enough/secret")
    assert redact(text) == expected


@pytest.mark.parametrize("name", ["DB_PASS", "MYSQL_PWD", "BORG_PASSPHRASE", "APIKEY"])
def test_a_secret_is_known_by_its_name_and_found_in_json(monkeypatch, name):
    monkeypatch.setenv(name, value := f'"é" of {name}')
    assert redact(json.dumps([value])) == '["[redacted]"]'


@pytest.mark.parametrize("name", ["OLDPWD", "SSH_ASKPASS", "GNOME_KEYRING_CONTROL", "PASSENGER"])
def test_a_name_that_only_resembles_a_secrets_is_none(monkeypatch, name):
    monkeypatch.setenv(name, value := f"/usr/lib/{name}")
    assert redact(value) == value


def test_what_only_resembles_a_secret_is_left_alone(monkeypatch):
    monkeypatch.setenv("SORT_KEY", "name")
    text = '{"name":"http://host:8080","mail":"zoe@example.org"}'
    assert redact(text) == text
