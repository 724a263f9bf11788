"""Warnings and suggestions about a valid crontab."""

import re
import shlex
from collections.abc import Iterator

from rhythms.deployment.crontab.lines import Crontab, Job
from rhythms.model.errors import Problem

_SETTINGS = {
    "CRON_TZ": "Debian 12's cron ignores CRON_TZ and Rhythms honours it, so the jobs below may "
    "move; remove the line to keep the host's zone",
    "TZ": "TZ sets only the commands' environment, not when they run; for that, set CRON_TZ",
    "RANDOM_DELAY": 'RANDOM_DELAY has no effect; in a workflow\'s schedule, set "jitter"',
}
_FIELDS = (
    ("minute", "hour", 60),
    ("hour", "day", 24),
    ("day", "month", 31),
    ("month", "year", 12),
    ("day", "week", 7),
)
_WRAPPERS = {
    r"\b(?:flock|run-one)\s": 'a lock; "overlap: skip" does that, and records each skip',
    r"\btimeout\s+[-0-9]": 'a time limit; "timeout" on the step does that, for its children too',
    r"\bsleep\b[^&;|]*(?:RANDOM|shuf|rand)": 'a random delay; "jitter" in the schedule does that',
    r"\bdate\b[^&;|]*(?:tomorrow|\+1 ?d)": "a test for the month's last day; L as the day of the "
    "month does that",
    r"\bdate\s+\+%[de]\W+-le\s+0?7\b": "a test for the month's first week; a weekday such as "
    "SAT#1 does that",
}


def warnings_for(crontab: Crontab) -> list[Problem]:
    """Where a crontab may not do what its author expects."""
    found = [
        Problem(message, crontab.file, crontab.settings[name])
        for name, message in _SETTINGS.items()
        if name in crontab.settings
    ]
    found += [
        Problem(message, crontab.file, line)
        for line, name, value in crontab.assignments
        if (message := unexpanded(name, value))
    ]
    return found + [
        Problem(message, crontab.file, job.line)
        for job in crontab.jobs
        for message in _job_warnings(job)
    ]


def unexpanded(name: str, value: str) -> str | None:
    """A warning for a variable whose value looks as if a shell would expand it."""
    # Only names that are surely variables are quoted, since a password may hold a "$" too.
    if found := re.search(rf"\$\{{?(HOME|PATH|{re.escape(name)})\b", value):
        return (
            f"{name}: nothing is expanded here, so ${found[1]} stays as those characters, "
            "as it did before; write the value out in full"
        )
    return None


def suggestions(job: Job) -> list[str]:
    """The settings that could take the place of what the command does by hand."""
    return [
        f"the command is kept as it is, with {advice}"
        for pattern, advice in _WRAPPERS.items()
        if re.search(pattern, job.command[:1_000])
    ]


def _job_warnings(job: Job) -> Iterator[str]:
    for field, (unit, whole, size) in zip(job.when.split(), _FIELDS, strict=False):
        for step in re.findall(r"\*/([0-9]+)", field):
            if int(step) > size:
                yield (
                    f"a step starts over each {whole}, so */{step} is only its first {unit}, "
                    'as under cron; for an interval, import the job and write "every"'
                )
    if "%" in job.text.replace("\\%", "") and _is_cut_short(job.command):
        yield (
            "cron cuts a command at its first %, even inside quotes, so this one is broken "
            "there too; write \\% for each %"
        )
    if "/run/systemd/system" in job.command:
        yield (
            "this job does nothing on a host that runs systemd, where a timer stands in for it; "
            "drop the test and disable the timer to run it from here"
        )


def _is_cut_short(command: str) -> bool:
    try:
        shlex.split(command[:10_000], comments=True)
    except ValueError:
        return True
    unclosed = command.count("(") > command.count(")") or command.count("`") % 2 == 1
    return unclosed or command.endswith("+")
