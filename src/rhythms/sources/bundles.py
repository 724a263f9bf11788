"""`bundles`: a folder of TrustBundles, one to a JSON file."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike

from rhythms.sources.claims import CLAIM_EXPIRED, parse_json, read_claims
from rhythms.sources.file_search import ANY_DEPTH, Found, absolute
from rhythms.sources.file_source import FileSource
from rhythms.sources.source import Reading


@dataclass(eq=False)
class Bundles(FileSource):
    """The claims in the `*.json` files of `folder` and its subfolders."""

    folder: str | PathLike[str]
    signal: str = field(default=CLAIM_EXPIRED, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._root = absolute(self.folder)

    def find(self) -> Found:
        found = Found()
        found.search(self._root, "", (ANY_DEPTH, "*.json"))
        return found

    def read(self, place: str, path: str, content: bytes) -> Reading:
        return read_claims(parse_json(content), self).reading(place, path)

    def watched(self) -> tuple[Sequence[str], bool]:
        return [self._root], True
