"""The grammar of crontab(5): each line is a comment, a variable, a job or a problem."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from rhythms.deployment.syntax import NO_BREAK_SPACE
from rhythms.model.errors import InvalidInput, Problem
from rhythms.model.template import ever_fires
from rhythms.schedule import Cron, ScheduleError
from rhythms.schedule.errors import quoted
from rhythms.schedule.zones import stated_zone

REBOOT = "@reboot"
# Every job carries the variables above it, so a file's cost is jobs times variables.
MOST_VARIABLES = 1_000

_BLANKS = " \t"
_VARIABLE = re.compile(r"""(?P<name>[^\s="']++|"[^"=]+"|'[^'=]+')[ \t]*=(?P<value>.*)""")
_EXPORT = re.compile(r"export[ \t]+(\w+)=")
_SETS_VARIABLE = re.compile(r"(?:export\s+)?(CRON_TZ\b|\w+(?=[ \t]*=))")
_STARTS_JOB = re.compile(r"-?(?:@\w+[ \t]|[0-9*]\S*(?:[ \t]+\S+){5})")
# In cronie, a "-" before the schedule keeps the job out of syslog, and "-n" is a job's option.
_UNLOGGED = re.compile(r"\A-(?=[0-9*@])")
_MAIL_ON_FAILURE = re.compile(r"\A-n(?:[ \t]+|\Z)")
# These decide when and how every job runs, whether or not its command names them.
_FOR_EVERY_JOB = frozenset({"CRON_TZ", "HOME", "PATH", "SHELL"})
_DAY = "(?:mon|tue|wed|thu|fri|sat|sun)"
_TIME_FIELD = re.compile(rf"(?:[0-9*?]|{_DAY})(?:[0-9*/,#L-]|{_DAY})*+", re.IGNORECASE)
_WEEKDAY_FIELD = re.compile(rf"[0-9*?]|{_DAY}", re.IGNORECASE)
_ANACRON = re.compile(r"(?:[0-9]+|@[a-z]+)[ \t]+[0-9]+[ \t]+[A-Za-z][\w.-]+[ \t]+\S")
_COMMAND = re.compile(r"(?:[^\\%]|\\.?)*+")
_FIELDS = "minute, hour, day of month, month and weekday"


@dataclass(frozen=True, slots=True)
class Job:
    """One command of a crontab, with all that the lines above it have set.

    `text` is the command as it was written; `command` and `stdin` are what cron makes of it.
    `timezone` is that of CRON_TZ, and `comments` are the lines of comment directly above the job.
    """

    line: int
    when: str
    user: str | None
    text: str
    command: str
    stdin: str
    variables: Mapping[str, str]
    timezone: str | None
    comments: tuple[str, ...]
    mails_only_failure: bool


@dataclass(slots=True)
class Crontab:
    """A crontab's jobs, the first line that gives each variable a value, and its problems."""

    file: str
    jobs: list[Job] = field(default_factory=list)
    settings: dict[str, int] = field(default_factory=dict)
    assignments: list[tuple[int, str, str]] = field(default_factory=list)
    """The line, name and value of each variable that is set."""
    problems: list[Problem] = field(default_factory=list)


def parse(text: str, file: str, *, system: bool) -> Crontab:
    """Read every line of `text`. A `system` crontab has a user between schedule and command."""
    crontab = Crontab(file)
    variables: dict[str, str] = {}
    comments: list[str] = []
    zone: str | None = None
    unreadable: set[str] = set()
    for number, line in _lines(text):
        if line.startswith("#"):
            comments.append(line)
            continue
        try:
            _refuse_stray_characters(line)
            if setting := _VARIABLE.fullmatch(line):
                name, value = _unquoted(setting["name"]), _unquoted(setting["value"])
                variables = _with(variables, name, value)
                crontab.assignments.append((number, name, value))
                if value:
                    crontab.settings.setdefault(name, number)
                if name == "CRON_TZ":
                    zone = stated_zone(value or None)
                unreadable.discard(name)
            elif line.strip():
                when, user, written = _columns(_UNLOGGED.sub("", line), system=system)
                command, stdin = _split_at_percent(_MAIL_ON_FAILURE.sub("", written))
                job = Job(
                    line=number,
                    when=when,
                    user=user,
                    text=written,
                    command=command,
                    stdin=stdin,
                    variables=variables,
                    timezone=zone,
                    comments=tuple(comments),
                    mails_only_failure=bool(_MAIL_ON_FAILURE.match(written)),
                )
                # Without its variable, "rm -r $CACHE/*" is another command.
                if unreadable.isdisjoint(_variables_needed(command)):
                    crontab.jobs.append(job)
        except (InvalidInput, ScheduleError) as error:
            message = str(error)
            if meant := _SETS_VARIABLE.match(line):
                unreadable.add(meant[1])
                jobs = "below it" if meant[1] in _FOR_EVERY_JOB else "that name it"
                message = f"{meant[1]}, without which the jobs {jobs} do not run: {message}"
            crontab.problems.append(Problem(message, file, number))
        comments.clear()
    return crontab


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """The numbered lines, without those that were meant to continue the line before.

    Such a line is part of one that is refused, and may read as a variable: "DEST=/mnt ./backup".
    """
    continued = False
    for number, whole in enumerate(text.split("\n"), 1):
        line = whole.lstrip(_BLANKS)
        if not continued or _STARTS_JOB.match(line):
            yield number, line
        continued = _ends_in_backslash(line) and not line.startswith("#")


def _ends_in_backslash(line: str) -> bool:
    return line.rstrip().endswith("\\")


def _refuse_stray_characters(line: str) -> None:
    if "\0" in line:
        raise InvalidInput("holds a NUL character; remove it")
    if _ends_in_backslash(line):
        raise InvalidInput(
            "ends in a backslash, but a crontab's line cannot be continued; join the lines, "
            "or put the backslash in quotes if it is meant"
        )


def _variables_needed(command: str) -> frozenset[str]:
    return _FOR_EVERY_JOB.union(re.findall(r"\$\{?(\w+)", command))


def _with(variables: Mapping[str, str], name: str, value: str) -> dict[str, str]:
    if len(variables) >= MOST_VARIABLES and name not in variables:
        raise InvalidInput(f"a crontab may set at most {MOST_VARIABLES:,} variables; split it")
    return {**variables, name: value}


def _unquoted(text: str) -> str:
    text = text.strip(_BLANKS)
    if not text.startswith(("'", '"')):
        return text
    if text.find(text[0], 1) != len(text) - 1:
        raise InvalidInput(
            "a quoted value must end at its matching quote; close it, "
            "and move any comment to a line of its own"
        )
    return text[1:-1]


def _columns(line: str, *, system: bool) -> tuple[str, str | None, str]:
    _refuse_other_formats(line)
    count = 1 if line.startswith("@") else 5
    fields, rest = _take(line, count)
    if "\xa0" in "".join(fields):
        raise InvalidInput(NO_BREAK_SPACE)
    if count == 5 and (len(fields) < 5 or not _WEEKDAY_FIELD.match(fields[4])):
        raise InvalidInput(
            f"a job needs five time fields ({_FIELDS}) before its command, and a variable is "
            "written NAME=value; add what is missing, or begin a comment with #"
        )
    if count == 5 and rest and _TIME_FIELD.fullmatch(_take(rest, 1)[0][0]):
        raise InvalidInput(
            "has more than five time fields, which tools read in different ways; write five, or "
            'make it a workflow: for seconds use every: 20s, or cron: "*/20 * * * * *" with '
            'seconds: true, and for one year use at: 2031-01-01T12:00, or "starts" and "ends"'
        )
    when = _checked(" ".join(fields))
    users, rest = _take(rest, int(system))
    command = _MAIL_ON_FAILURE.sub("", rest)
    if not command.strip() or command.startswith("%"):
        after = "the schedule and the user" if system else "the schedule"
        raise InvalidInput(f"has no command; write one after {after}")
    return when, users[0] if users else None, rest


def _take(text: str, count: int) -> tuple[list[str], str]:
    parts = re.split("[ \t]+", text, maxsplit=count) if count else [text]
    return [part for part in parts[:count] if part], "".join(parts[count:])


def _refuse_other_formats(line: str) -> None:
    if exported := _EXPORT.match(line):
        raise InvalidInput(f'a crontab is not a shell script; drop "export": {exported[1]}=...')
    if line.startswith(("'", '"')):
        raise InvalidInput("a crontab's schedule takes no quotes; remove them")
    if _ANACRON.match(line):
        raise InvalidInput(
            "this is a line of an anacrontab (period, delay, name, command), not of a crontab; "
            'convert the file with "rhythms import-anacrontab"'
        )


def _checked(when: str) -> str:
    if when.lower() == REBOOT:
        return REBOOT
    if not ever_fires(Cron(when)):
        raise InvalidInput(
            f"{quoted(when)} never fires, as no day fits it; check its days and months"
        )
    return when


def _split_at_percent(text: str) -> tuple[str, str]:
    """The command and its standard input, with the escapes that Debian's cron applies to each."""
    found = _COMMAND.match(text)
    end = found.end() if found else 0
    command = re.sub(r"\\([\\%])", r"\1", text[:end])
    stdin = re.sub(r"(?<!\\)%", "\n", text[end + 1 :]).replace("\\%", "%")
    return command, stdin.removesuffix("\n") + "\n" if stdin else ""
