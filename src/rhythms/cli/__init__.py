"""The `rhythms` command. It calls the engine's operations, and holds no rules of its own."""

import io
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, NoReturn

from rhythms.cli.group import Settings, root

if TYPE_CHECKING:
    from rhythms.app.engine import Engine

__all__ = ["invoke", "main"]


def main() -> NoReturn:
    """Run the command line of this process, and exit."""
    # Escape what the locale cannot encode, so that one such name does not abort a listing.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.exit(invoke(sys.argv[1:]))


def invoke(argv: Sequence[str], *, engine: "Engine | None" = None, program: str = "rhythms") -> int:
    """Run one command and return its exit status. It works on `engine`, if one is given."""
    try:
        root.main(list(argv), program, obj=Settings(engine))
    except SystemExit as ending:
        return int(ending.code or 0)
