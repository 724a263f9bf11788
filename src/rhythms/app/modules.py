"""A Python module as an origin of declarations: its name, and what identifies its source."""

import sys
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from rhythms.model.programs import sample_lines
from rhythms.model.versions import digest


class ModuleSource(NamedTuple):
    """A module's file, a hash of its text, and a sample of its lines."""

    file: str
    digest: str
    lines: tuple[int, ...]


NO_SOURCE = ModuleSource("", "", ())


def origin_of(module: str) -> str:
    """A module as an origin. It is the same whether the module is imported or run as a script."""
    if module in ("__main__", "__mp_main__"):
        main = sys.modules[module]
        spec, file = getattr(main, "__spec__", None), getattr(main, "__file__", None)
        module = spec.name if spec else Path(file).stem if file else module
    return f"module:{module}"


def source_of(module: str) -> ModuleSource:
    """The module's source as it is now. Call it at import: a deploy may replace the file later."""
    file = getattr(sys.modules.get(module), "__file__", None)
    try:
        return _read(file, Path(file).stat().st_mtime_ns) if file else NO_SOURCE
    except OSError:
        return NO_SOURCE


@lru_cache(maxsize=64)
def _read(file: str, _modified_at: int) -> ModuleSource:
    text = Path(file).read_bytes()
    return ModuleSource(str(Path(file).absolute()), digest(text), tuple(sample_lines(text)))
