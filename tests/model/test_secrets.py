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
        ("key whsec_MfKQ9r8G+/= end", "key [redacted] end"),
        ("long-enough/secret and long-enough%2Fsecret", "[redacted] and [redacted]"),
    ],
)
def test_secrets_are_hidden(monkeypatch, text, expected):
    monkeypatch.setenv("APP_SECRET", "long-enough/secret")
    assert redact(text) == expected


def test_what_only_resembles_a_secret_is_left_alone(monkeypatch):
    monkeypatch.setenv("SORT_KEY", "name")
    text = '{"name":"http://host:8080","mail":"zoe@example.org"}'
    assert redact(text) == text
