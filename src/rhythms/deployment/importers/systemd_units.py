"""The syntax of systemd's unit files: drop-ins, specifiers, quoting and time spans."""

import codecs
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

from rhythms.deployment.files import read_text
from rhythms.model.errors import ConfigurationError, InvalidInput, Problem

# The folders of system units, each of which overrides those after it.
_SYSTEM = tuple(
    f"{top}/systemd/system" for top in ("etc", "run", "usr/local/lib", "usr/lib", "lib")
)
_WORD = re.compile(r"""(?:[^\s"'\\]|\\.|"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')++""")
_QUOTED = re.compile(r"""(\\.)|"((?:[^"\\]|\\.)*+)"|'((?:[^'\\]|\\.)*+)'""")
_ESCAPE = re.compile(rb"\\(x[0-9a-fA-F]{2}|[0-7]{3}|u[0-9a-fA-F]{4}|[abfnrtv\\\"'s;])")
_TRUE = ("1", "yes", "y", "true", "t", "on")
_FALSE = ("", "0", "no", "n", "false", "f", "off")
_SPAN = re.compile(r"\s*([0-9]{1,12}(?:\.[0-9]+)?)\s*([^\W\d]*)\s*")
_SECONDS = {
    unit: seconds
    for units, seconds in {
        "us usec \N{MICRO SIGN}s \N{GREEK SMALL LETTER MU}s": 1e-6,
        "ms msec": 1e-3,
        "s sec second seconds": 1,
        "m min minute minutes": 60,
        "h hr hour hours": 3_600,
        "d day days": 86_400,
        "w week weeks": 604_800,
        "M month months": 2_629_800,
        "y year years": 31_557_600,
    }.items()
    for unit in units.split()
}


@dataclass(slots=True)
class Unit:
    """A unit's settings in order, as (section, key, value). It remembers which were asked for."""

    name: str
    is_user: bool
    settings: list[tuple[str, str, str]]
    _used: set[tuple[str, str]] = field(default_factory=set)

    def values(self, section: str, *keys: str) -> list[tuple[str, str]]:
        """The keys and values of one list, which an empty value clears."""
        self._used |= {(section, key) for key in keys}
        found: list[tuple[str, str]] = []
        for within, key, value in self.settings:
            if within == section and key in keys:
                found = [*found, (key, value)] if value else []
        return found

    def value(self, section: str, *keys: str) -> str:
        """The last value, or empty text."""
        return next((value for _, value in reversed(self.values(section, *keys))), "")

    def is_on(self, section: str, key: str) -> bool:
        """Whether a boolean is set and true."""
        value = self.value(section, key).lower()
        if value not in (*_TRUE, *_FALSE):
            raise InvalidInput(f"{key} in {self.name} must be true or false")
        return value in _TRUE

    def unused(self) -> list[str]:
        """The keys that nothing has asked for, but for those that only describe or install it."""
        return list(
            dict.fromkeys(
                key
                for section, key, _ in self.settings
                if (section, key) not in self._used
                and section != "Install"
                and key not in ("Description", "Documentation")
            )
        )

    def expanded(self, text: str) -> str:
        """`text` with its specifiers, such as %i, replaced."""
        stem = self.name.rpartition(".")[0]
        prefix, _, instance = stem.partition("@")
        known = {"%": "%", "n": self.name, "N": stem, "p": prefix, "i": instance}
        known |= {"P": _unescaped(prefix.replace("-", "/"))}
        known |= {"I": _unescaped(instance.replace("-", "/"))}
        known |= {"h": str(Path.home())} if self.is_user else {"h": "/root", "u": "root"}

        def replaced(found: re.Match[str]) -> str:
            if found[1] not in known:
                raise InvalidInput(
                    f"{self.name} uses a specifier other than %{', %'.join(known)}; "
                    "write its value out, or %% for a plain %"
                )
            return known[found[1]]

        return re.sub(r"%([%A-Za-z0-9])", replaced, text)


def search_path(file: Path) -> list[Path]:
    """The folders in which systemd looks for the units that go with `file`, if it is installed."""
    folder = str(file.absolute().parent)
    for each in _SYSTEM:
        if folder.endswith(f"/{each}"):
            return [Path(folder.removesuffix(each), other) for other in _SYSTEM]
    if folder.endswith("/systemd/user"):
        own = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        return [own / "systemd/user", Path("/etc/systemd/user"), Path(folder)]
    return []


def read_unit(name: str, folders: list[Path]) -> Unit:
    """The unit `name`, or its template, from the first folder that has it, with all drop-ins."""
    names = list(dict.fromkeys([name, re.sub(r"@.*(?=\.)", "@", name)]))
    paths = (folder / each for each in names for folder in folders)
    # A masked unit is a link to /dev/null, which is no file.
    if (path := next(filter(Path.is_file, paths), None)) is None:
        raise InvalidInput(f"there is no {name} in {', '.join(map(str, folders))}")
    drop_ins: dict[str, Path] = {}
    for folder in folders:
        for each in names:
            drop_ins = {
                conf.name: conf for conf in (folder / f"{each}.d").glob("*.conf")
            } | drop_ins
    files = [path, *(drop_ins[key] for key in sorted(drop_ins))]
    is_user = folders[0].parts[-2:] == ("systemd", "user")
    return Unit(name, is_user, [setting for file in files for setting in _settings(file)])


def _settings(file: Path) -> Iterator[tuple[str, str, str]]:
    section, line = None, ""
    text = read_text(file, str(file), any_comments=True)
    for number, part in enumerate([*text.split("\n"), ""], 1):
        if part.lstrip().startswith(("#", ";")):
            continue
        if (len(part) - len(part.rstrip("\\"))) % 2:
            line += part[:-1] + " "
            continue
        whole, line = (line + part).strip(), ""
        if header := re.fullmatch(r"\[(.+)\]", whole):
            section = header[1]
        elif section and (setting := re.fullmatch(r"([\w-]+)[ \t]*=[ \t]*(.*)", whole)):
            yield section, setting[1], setting[2]
        elif whole:
            message = "expected a section such as [Timer], or Key=value within one"
            raise ConfigurationError([Problem(message, str(file), number)])


def words(text: str) -> list[str]:
    """The words of a command or of Environment, as they are written."""
    if _WORD.sub("", text).strip():
        raise InvalidInput("a quote in a command or in Environment is not closed; close it")
    return _WORD.findall(text)


def unquoted(word: str) -> str:
    """What one of those words stands for."""
    return _unescaped(_QUOTED.sub(lambda found: "".join(found.groups("")), word))


def _unescaped(text: str) -> str:
    def character(found: re.Match[bytes]) -> bytes:
        if found[1] in b"s;":
            return found[1].replace(b"s", b" ")
        code = codecs.decode(found[0], "unicode_escape")
        # \u names a character, and the others a byte.
        return code.encode("utf-8" if found[1].startswith(b"u") else "latin-1", "replace")

    return _ESCAPE.sub(character, text.encode()).decode(errors="replace")


def time_span(key: str, text: str) -> timedelta:
    """The length of a span such as "1h 30min". A bare number is seconds."""
    parts = [(float(count), _SECONDS.get(unit or "s")) for count, unit in _SPAN.findall(text)]
    seconds = sum(count * (unit or 0) for count, unit in parts)
    if _SPAN.sub("", text) or not all(unit for _, unit in parts) or seconds > 1e10:
        raise InvalidInput(f'{key}={text} is no time span; write one such as "1h 30min"')
    return timedelta(seconds=seconds)
