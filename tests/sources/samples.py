"""Bundles, manifests and certificates for tests, and ways to see what became of them."""

import json
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519

from tests.conftest import START

KEY = ed25519.Ed25519PrivateKey.from_private_bytes(bytes(32))
KEY_PEM = KEY.private_bytes(
    serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
)


def day(number):
    return START + timedelta(days=number)


def bundle(source="ci", **days):
    """Each claim expires on its day. Text stands as it is."""
    claims = [
        {"id": name, "expiresAt": at if isinstance(at, str) else day(at).isoformat()}
        for name, at in days.items()
    ]
    return {"schemaVersion": 5, "source": source, "claims": claims, "events": []}


def manifest(*bundles, superseded=()):
    entries = [{"kind": "trust.bundle", "bundle": each} for each in bundles]
    entries += [{"kind": "trust.bundle", "bundle": b, "superseded_by": "ev.0"} for b in superseded]
    entries += [{"kind": "file"}]
    return {"evidence": [each | {"id": f"ev.{index}"} for index, each in enumerate(entries)]}


def certificate(days, name="example.org", encoding="PEM", issued=-900):
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    builder = x509.CertificateBuilder(
        subject, subject, KEY.public_key(), 255, day(issued), day(days)
    )
    return builder.sign(KEY, None).public_bytes(getattr(serialization.Encoding, encoding))


def armed(engine, *fields):
    """The day of each pending deadline, by those fields of its payload."""
    return {
        "/".join(each.payload[name] for name in fields or ["claim_id"]): (each.at - START).days
        for each in engine.deadlines.list()
    }


def scanned(engine, *fields):
    engine.run_until_idle()
    return armed(engine, *fields)


def problems(engine):
    return "\n".join(engine.health().problems)


@dataclass
class Folder:
    path: Path

    def __fspath__(self):
        return str(self.path)

    def __truediv__(self, name):
        return self.path / name

    def write(self, name, content):
        if isinstance(content, dict | list):
            content = json.dumps(content)
        (self / name).parent.mkdir(parents=True, exist_ok=True)
        (self / name).write_bytes(content.encode() if isinstance(content, str) else content)
