"""`certificates`: X.509 files, each with a deadline at the earliest expiry in it."""

import json
import os
import re
from base64 import b64decode
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from importlib.util import find_spec
from operator import attrgetter
from typing import TYPE_CHECKING

from rhythms.model.errors import InvalidInput, Problem
from rhythms.model.limits import storable_text
from rhythms.sources.file_search import Found, Patterns, split_patterns, watched_folders
from rhythms.sources.file_source import FileSource
from rhythms.sources.keys import source_key
from rhythms.sources.source import Reading

if TYPE_CHECKING:
    from cryptography.x509 import Certificate

CERTIFICATE_EXPIRED = "certificate.expired"

_BLOCK = re.compile(r"-----BEGIN ([A-Z0-9 ]+)-----((?:[^-]|-(?!----))*+-----END \1-----)?")
# Other PEM blocks that are often stored with certificates. They have no expiry to watch.
_COMPANIONS = (" KEY", " PARAMETERS", " REQUEST", " CRL")


@dataclass(eq=False)
class Certificates(FileSource):
    """The PEM and DER files that `patterns` match. A relative pattern counts from `folder`."""

    patterns: Patterns
    _: KW_ONLY
    folder: str | os.PathLike[str] = "."
    signal: str = CERTIFICATE_EXPIRED

    def __post_init__(self) -> None:
        super().__post_init__()
        if find_spec("cryptography") is None:
            raise InvalidInput(
                'certificates need an extra: pip install "rhythms-engine[certificates]"',
                "certificates",
            )
        self._searches = split_patterns(self.patterns, self.folder, "certificates", "certs/*.pem")

    def find(self) -> Found:
        found = Found()
        for written, folder, place, pattern in self._searches:
            own = Found()
            own.search(folder, place, pattern)
            if not own.files and not own.failures:
                # Otherwise a typo in a pattern would go unnoticed until the certificate expired.
                problem = Problem('matches no file; write a pattern like "certs/*.pem"', written)
                own.failures.append(Reading.failed(f"\0{written}", problem))
            found.files |= own.files
            found.failures += own.failures
        return found

    def read(self, place: str, path: str, content: bytes) -> Reading:
        from cryptography.x509 import InvalidVersion

        try:
            certificates = _load(content)
            if not certificates:
                return Reading.failed(place)
            first = min(certificates, key=attrgetter("not_valid_after_utc"))
            payload = {
                "file": storable_text(place),
                "subject": first.subject.rfc4514_string(),
                "issuer": first.issuer.rfc4514_string(),
                "serial": f"{first.serial_number:x}",
                "expires_at": first.not_valid_after_utc.isoformat(),
            }
        except (ValueError, InvalidVersion):
            raise InvalidInput(
                "is not an X.509 certificate in PEM or DER, or is only half written"
            ) from None
        key = source_key(self.name, place)
        end = first.not_valid_after_utc
        lifetime = end - first.not_valid_before_utc
        return Reading(place, [self.deadline(key, end, payload, lifetime=lifetime)])

    def watched(self) -> tuple[Sequence[str], bool]:
        return watched_folders(self._searches)


def _load(content: bytes) -> list["Certificate"]:
    from cryptography import x509

    blocks = list(_BLOCK.finditer(content.decode(json.detect_encoding(content), "replace")))
    if not blocks:
        return [x509.load_der_x509_certificate(content)]
    # A chain that is cut short may have lost the very certificate that expires first.
    if not all(block[2] for block in blocks):
        raise ValueError("a block has no end")
    return [
        x509.load_der_x509_certificate(_without_trust(block[2]))
        if block[1] == "TRUSTED CERTIFICATE"
        else x509.load_pem_x509_certificate(block[0].encode())
        for block in blocks
        if not block[1].endswith(_COMPANIONS)
    ]


def _without_trust(body: str) -> bytes:
    """The certificate in OpenSSL's own form, in which the uses that it is trusted for follow it."""
    der = b64decode(body.partition("-----")[0])
    # DER gives a tag, then 128 plus the number of bytes in the length, then that length.
    start = 2 + int.from_bytes(der[1:2]) % 128
    return der[: start + int.from_bytes(der[2:start])]
