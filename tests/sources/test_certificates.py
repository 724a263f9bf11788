import subprocess

import pytest

from rhythms import InvalidInput, Warn
from rhythms.sources import Certificates, certificates
from tests.sources.samples import KEY_PEM, certificate, day, problems, scanned

CHAIN = certificate(90) + certificate(40, "intermediate") + certificate(900, "root")


@pytest.mark.parametrize(
    "content",
    [
        CHAIN,
        certificate(40, encoding="DER"),
        KEY_PEM + CHAIN,
        b"subject=CN = caf\xe9 --- text\n" + CHAIN + b"\n\n",
        b"\xef\xbb\xbf" + CHAIN.replace(b"\n", b"\r\n"),
        CHAIN.decode().encode("utf-16"),
        CHAIN.replace(b"-----\n-----", b"----------"),
    ],
    ids=["chain", "der", "with key", "with text", "windows", "utf-16", "joined"],
)
def test_a_file_expires_with_its_earliest_certificate(engine, folder, content):
    folder.write("site.crt", content)
    engine.add_source(Certificates("tls", folder / "site.crt"))
    assert list(scanned(engine, "file").values()) == [40]


@pytest.mark.parametrize("uses", [[], ["-addtrust", "serverAuth", "-setalias", "our root"]])
def test_openssls_trusted_certificate_is_read(engine, folder, uses):
    command = ["openssl", "x509", "-trustout", *uses]
    trusted = subprocess.run(command, input=certificate(40), capture_output=True, check=True).stdout
    assert b"BEGIN TRUSTED CERTIFICATE" in trusted
    folder.write("site.crt", certificate(90) + trusted)
    engine.add_source(Certificates("tls", folder / "site.crt"))
    assert list(scanned(engine, "file").values()) == [40]


def test_the_signal_names_the_certificate_that_expired(engine, folder, received):
    folder.write("live/site/chain.pem", CHAIN)
    folder.write("live/site/privkey.pem", KEY_PEM)
    folder.write("live/README", "")
    engine.add_source(Certificates("tls", "live/*/*.pem", folder=folder))
    engine.run_until(day(41))
    [signal] = received
    assert (signal.name, signal.key) == ("certificate.expired", "tls:live/site/chain.pem")
    assert signal.payload == {
        "file": "live/site/chain.pem",
        "subject": "CN=intermediate",
        "issuer": "CN=intermediate",
        "serial": "ff",
        "expires_at": day(40).isoformat(),
    }
    assert engine.health().healthy


@pytest.mark.parametrize(
    "content",
    [b"", CHAIN[: len(certificate(90)) + 99], certificate(5, encoding="DER")[:99], b"hello"],
    ids=["empty", "chain", "der", "text"],
)
def test_a_half_written_certificate_keeps_its_deadline(engine, folder, content):
    folder.write("a.pem", CHAIN)
    engine.add_source(Certificates("tls", "*.pem", folder=folder))
    engine.run_until_idle()
    folder.write("a.pem", content)
    assert scanned(engine, "file") == {"a.pem": 40}
    assert "a.pem: is not an X.509 certificate" in problems(engine)


def test_a_pattern_that_matches_nothing_is_reported(engine, folder):
    folder.write("certs/a.pem", CHAIN)
    engine.add_source(Certificates("tls", ["**/*.pem", "certs"], folder=folder))
    assert scanned(engine, "file") == {"certs/a.pem": 40}
    assert "certs: matches no file" in problems(engine)
    (folder / "certs/a.pem").unlink()
    assert scanned(engine) == {}


def test_first_seen_with_19_days_left_gives_only_the_20_day_warning(engine, folder, received):
    folder.write("a.pem", certificate(19))
    warn = Warn(["40d", "30d", "20d"], "certificate.expiring")
    engine.add_source(Certificates("tls", folder / "a.pem", warn=warn))
    engine.run_until(day(18))
    assert [signal.payload["seconds_before"] for signal in received] == [20 * 86_400]


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setattr(certificates, "find_spec", lambda name: None)
    with pytest.raises(InvalidInput, match=r"rhythms-engine\[certificates\]"):
        Certificates("tls", "*.pem")


@pytest.mark.parametrize(("before", "days"), [(["30d", "7d", "160h", "1d"], [1]), (["7d"], [])])
def test_a_certificate_of_160_hours_is_warned_of_only_when_its_renewal_is_late(
    engine, folder, received, before, days
):
    engine.add_source(Certificates("tls", folder / "a.pem", warn=Warn(before, "expiring")))
    for renewed in (0, 3, 6):
        folder.write("a.pem", certificate(renewed + 160 / 24, issued=renewed))
        engine.run_until(day(renewed + 3))
    assert received == []
    engine.run_until(day(13))
    *warnings, expiry = received
    assert [each.payload["seconds_before"] / 86_400 for each in warnings] == days
    assert expiry.name == "certificate.expired"
