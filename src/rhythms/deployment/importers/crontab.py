"""Reads a crontab's jobs for an import."""

from rhythms.deployment.crontab.advice import suggestions
from rhythms.deployment.crontab.translation import Translated, Translator
from rhythms.deployment.files import decode
from rhythms.deployment.importers.jobs import Found, Job
from rhythms.model.errors import ConfigurationError, Problem

# A longer comment above a job is the file's preamble, and is not about the job.
_MAX_COMMENT_LINES = 5


def read_crontab(
    content: bytes, file: str = "crontab", *, system: bool = False, timezone: str | None = None
) -> Found:
    """The jobs of the crontab that messages call `file`. `timezone` stands in for the host's.

    If any line is at fault, a `ConfigurationError` names them all.
    """
    translator = Translator(system, here=False, timezone=timezone)
    translated = translator.translate(decode(content, file, any_comments=True), file)
    if translator.problems:
        raise ConfigurationError(translator.problems)
    if not translated:
        raise ConfigurationError([Problem("has no jobs; check that it is the right crontab", file)])
    return Found(
        scheduler="a crontab",
        jobs=[_job(each, file) for each in translated],
        warnings=translator.warnings,
        stop=(
            f"comment out the jobs in {file}, or move it out of cron's reach"
            if system
            else "if they are all of your crontab, crontab -l >> ~/crontab.backup && crontab -r"
        ),
        as_root=system,
    )


def _job(translated: Translated, file: str) -> Job:
    entry = translated.job
    return Job(
        name=translated.workflow.name,
        file=file,
        line=entry.line,
        keys=translated.keys,
        notes=suggestions(entry),
        comments=entry.comments if len(entry.comments) <= _MAX_COMMENT_LINES else (),
    )
