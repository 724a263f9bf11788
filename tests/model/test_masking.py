import pytest

from rhythms.model.masking import StreamMasker
from rhythms.model.secrets import mask

OWN = ("hünter2 hünter3", "line one\nline two")


@pytest.mark.parametrize(
    "secret",
    [
        *OWN,
        "postgresql://ann:tiger-lily@db/shop",
        "https://discord.example/api/v10/webhooks/123/tiger-lily",
        "https://hooks.slack.com/services/T0/B0/tigerlily",
        "whsec_tigerlily==",
    ],
)
@pytest.mark.parametrize("after", ["", " and on\n"])
def test_a_secret_is_masked_wherever_it_is_split(secret, after):
    text = f"it is {secret}{after}"
    data, wanted = text.encode(), mask(text, OWN)[0]
    assert secret not in wanted
    splits = [[data[:at], data[at:]] for at in range(len(data))]
    for pieces in [*splits, [bytes([each]) for each in data]]:
        masker = StreamMasker(OWN)
        assert "".join(map(masker.feed, pieces)) + masker.feed(b"", final=True) == wanted


def test_a_complete_line_is_not_held_back():
    assert StreamMasker(OWN).feed(b"see https://example.org/a\n") == "see https://example.org/a\n"
