"""Converts a crontab into workflow files that a person can read and then improve."""

import io
import os
import re
import shlex
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from rhythms.deployment.crontab.advice import suggestions
from rhythms.deployment.crontab.translation import Translated, Translator
from rhythms.deployment.documents import Document, read_documents
from rhythms.deployment.files import decode, list_yaml
from rhythms.deployment.layout import WORKFLOWS
from rhythms.model.errors import ConfigurationError, Problem
from rhythms.model.secrets import redact
from rhythms.schedule import ScheduleError, zone_name

# A longer comment above a job is the file's preamble, and is not about the job.
_MAX_COMMENT_LINES = 5
_NOTES = {
    "  catchup": "A missed tick is skipped, as under cron. For one late run, write fire_once.",
    "overlap": "Runs may overlap, as under cron. For one at a time, write skip or queue.",
    "at_most_once": "A run that a crash cuts off is not repeated. To repeat it, remove this line.",
    "    if": "Once a boot of the machine or container. For each start of Rhythms, remove this.",
    "    clean_env": "The command gets cron's few variables, and none from .env.",
    "    literal": "Nothing in env, cwd or stdin is expanded.",
}


@dataclass(frozen=True, slots=True)
class ImportedJob:
    """The job on `line`, its workflow's name and file, and whether that file is new."""

    line: int
    name: str
    path: Path
    written: bool


@dataclass(frozen=True, slots=True)
class Imported:
    """What an import did, and the steps by which Rhythms takes over from cron, in order."""

    jobs: Sequence[ImportedJob]
    warnings: Sequence[Problem]
    cutover: Sequence[str]


def import_crontab(
    text: str | bytes,
    folder: str | os.PathLike[str],
    *,
    system: bool = False,
    file: str = "crontab",
    timezone: str | None = None,
) -> Imported:
    """Write a workflow into `folder` for each job of the crontab that messages call `file`.

    `timezone` stands in for the host's. A workflow that is already there is left as it is. If any
    line is at fault, a `ConfigurationError` names them all and nothing is written.
    """
    content = text if isinstance(text, bytes) else text.encode(errors="surrogateescape")
    try:
        translator = Translator(system, here=False, timezone=timezone and zone_name(timezone))
    except ScheduleError as error:
        raise ConfigurationError([Problem(f"timezone: {error}")]) from None
    translated = translator.translate(decode(content, file), file)
    if translator.problems:
        raise ConfigurationError(translator.problems)
    if not translated:
        raise ConfigurationError([Problem("has no jobs; check that it is the right crontab", file)])
    root = Path(folder)
    present = _workflows_in(root)
    jobs, warnings = [], translator.warnings
    for each in translated:
        job, messages = _save(each, root, present.get(each.workflow.name))
        jobs.append(job)
        warnings += [
            Problem(message, file, job.line) for message in messages + suggestions(each.job)
        ]
    warnings.sort(key=lambda each: each.line or 0)
    return Imported(jobs, warnings, _cutover(root, file, system=system))


def _workflows_in(folder: Path) -> dict[str, Document]:
    return {
        str(document.keys.get("name")): document
        for file in list_yaml(folder, WORKFLOWS).files
        for document in read_documents(folder, file)[0]
    }


def _save(
    translated: Translated, folder: Path, present: Document | None
) -> tuple[ImportedJob, list[str]]:
    name = translated.workflow.name
    file = present.file if present else f"{WORKFLOWS}/{name}.yaml"
    messages = []
    written = present is None and not os.path.lexists(folder / file)
    if written:
        text = _as_yaml(translated)
        if private := redact(text) != text:
            messages.append(
                f"{file} seems to hold a secret, so only you can read it; "
                "move the secret to .env before you commit the file"
            )
        _create(folder / file, text, 0o600 if private else 0o666)
    elif present is None or present.keys != translated.keys:
        messages.append(f"{file} is already there and differs; it is kept, so compare the two")
    return ImportedJob(translated.job.line, name, folder / file, written), messages


def _create(path: Path, text: str, mode: int) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        try:
            with os.fdopen(descriptor, "w", encoding="utf-8") as stream:
                stream.write(text)
        except OSError:
            # Half a file could be a valid workflow that runs as the wrong user.
            path.unlink()
            raise
    except OSError as error:
        message = f"cannot be written: {error.strerror}; mend that, and import again for the rest"
        raise ConfigurationError([Problem(message, str(path))]) from None


def _as_yaml(translated: Translated) -> str:
    yaml = YAML()
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.width = 1 << 30
    stream = io.StringIO()
    yaml.dump(_escaping(translated.keys), stream)
    job, rhythm = translated.job, translated.workflow.rhythm()
    when = rhythm.schedule.describe() if rhythm else "when the machine starts"
    header = [*job.comments] if len(job.comments) <= _MAX_COMMENT_LINES else []
    for sentence in f"from a crontab: runs {when}", *suggestions(job):
        header += [
            f"# {line}" for line in textwrap.wrap(f"{sentence[0].upper()}{sentence[1:]}.", 96)
        ]
    # YAML ends a comment at characters that a crontab does not.
    lines = ["".join(each if each.isprintable() else " " for each in line) for line in header]
    for line in stream.getvalue().split("\n"):
        if note := _NOTES.get(line.partition(":")[0]):
            lines.append(re.sub(r"\S.*", "# ", line) + note)
        lines.append(line)
    return "\n".join(lines)


def _escaping(value: object) -> object:
    # Unless they are in double quotes, ruamel folds rare line ends such as U+2028.
    match value:
        case dict():
            return {_escaping(key): _escaping(item) for key, item in value.items()}
        case list():
            return [_escaping(item) for item in value]
        case str() if not value.isprintable():
            return DoubleQuotedScalarString(value)
    return value


def _cutover(folder: Path, file: str, *, system: bool) -> list[str]:
    here = shlex.quote(str(folder))
    stop_cron = (
        f"comment out the jobs in {file}, or move it out of cron's reach"
        if system
        else "if they are all of your crontab, crontab -l >> ~/crontab.backup && crontab -r"
    )
    return [
        f"Check the workflows: rhythms check {here}",
        f"Stop cron from running these jobs, or each will run twice: {stop_cron}",
        f"Start Rhythms{' as root' if system else ''}: rhythms run {here}",
        f"Keep it running after a reboot: rhythms service -d {here}",
    ]
