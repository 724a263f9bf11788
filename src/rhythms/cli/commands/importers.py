"""Coming from another scheduler: the `import-` commands, and the report that they share."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO

import click

from rhythms.cli.commands.setup import create_settings, zone_option
from rhythms.cli.group import FAILURE
from rhythms.cli.options import Function, command, json_option
from rhythms.cli.output import note, print_error, print_json, progress, say, show_text, table
from rhythms.cli.target import Target
from rhythms.deployment import Deployment
from rhythms.deployment.importers.importing import import_jobs
from rhythms.deployment.importers.jobs import Found, ImportedJob, Outcome, Report
from rhythms.model.errors import InvalidInput
from rhythms.model.formats import counted
from rhythms.model.limits import FILE_BYTES
from rhythms.schedule import zone_name

_MOST_SHOWN = 10


def _import_options(function: Function) -> Function:
    dry_run = click.option("--dry-run", is_flag=True, help="Report, and write nothing.")
    return zone_option(dry_run(json_option(function)))


@command("import-crontab my.crontab -d jobs", "import-crontab /etc/crontab --system -d jobs")
@click.argument("file", type=click.File("rb"))
@click.option("--system", is_flag=True, help="It has a user column.")
@_import_options
def crontab(target: Target, file: BinaryIO, system: bool, **options: Any) -> None:
    """It writes one workflow for each job, and overwrites nothing. To read your own crontab:

    \b
      crontab -l | rhythms import-crontab - -d jobs
    """
    from rhythms.deployment.importers.crontab import read_crontab

    content, name = _read(file, "crontab")
    _run(target, lambda _, tz: read_crontab(content, name, system=system, timezone=tz), **options)


@command("import-anacrontab /etc/anacrontab -d jobs")
@click.argument("file", type=click.File("rb"))
@click.option(
    "--spool",
    default="/var/spool/anacron",
    metavar="FOLDER",
    help="Where anacron keeps its timestamps. Default: /var/spool/anacron.",
)
@_import_options
def anacrontab(target: Target, file: BinaryIO, spool: str, **options: Any) -> None:
    """Each job keeps its period, and is next due on the day that anacron would have run it."""
    from rhythms.deployment.importers.anacrontab import read_anacrontab

    content, name = _read(file, "anacrontab")
    _run(target, lambda now, tz: read_anacrontab(content, name, now, spool, tz), **options)


@command("import-timer /etc/systemd/system/backup.timer -d jobs", "import-timer *.timer --dry-run")
@click.argument("files", nargs=-1, required=True, type=click.Path(), metavar="FILE...")
@_import_options
def timer(target: Target, files: tuple[str, ...], **options: Any) -> None:
    """It reads each timer, its service and their drop-ins, and compares a year of fire times with
    those of systemd-analyze.
    """
    from rhythms.deployment.importers.systemd_timers import read_timers

    _run(target, lambda _, tz: read_timers(files, tz), **options)


@command("import-apscheduler sqlite:///jobs.sqlite --dry-run", "import-apscheduler $URL -d jobs")
@click.argument("url")
@click.option(
    "--table",
    "table_name",
    default="apscheduler_jobs",
    metavar="NAME",
    help="The job store's table, or SCHEMA.TABLE. Default: apscheduler_jobs.",
)
@_import_options
def apscheduler(target: Target, url: str, table_name: str, **options: Any) -> None:
    """URL is that of APScheduler 3's SQLAlchemy job store. Its jobs are pickles, and loading one
    can run any code, so name only a database that you trust. No other command reads a pickle.
    """
    with _in_the_project("APScheduler 3 and SQLAlchemy"):
        from rhythms.deployment.importers.apscheduler import read_apscheduler

    note("Reading the job store's pickles, which can run code. No other command reads one.")
    _run(target, lambda now, _: read_apscheduler(url, now, table_name), **options)


@command("import-celery-beat proj.celery:app --dry-run", "import-celery-beat proj:app -d jobs")
@click.argument("app")
@_import_options
def celery_beat(target: Target, app: str, **options: Any) -> None:
    """APP is your Django project's Celery app, as MODULE:NAME. Each periodic task in
    django-celery-beat's tables becomes a workflow that sends it to the same workers.
    """
    with _in_the_project("Celery and Django"):
        from rhythms.deployment.importers.celery_beat import read_celery_beat

    _run(target, lambda now, _: read_celery_beat(app, now), **options)


@contextmanager
def _in_the_project(packages: str) -> Iterator[None]:
    """Import an importer that needs `packages`, and let it find the user's own modules."""
    try:
        yield
    except ImportError as error:
        raise InvalidInput(
            f"this needs {packages} ({error}); install Rhythms where your program runs"
        ) from None
    sys.path.append(str(Path.cwd()))


def _read(file: BinaryIO, otherwise: str) -> tuple[bytes, str]:
    name = getattr(file, "name", "<stdin>")
    return file.read(FILE_BYTES + 1), otherwise if name == "<stdin>" else name


def _run(
    target: Target,
    read: Callable[[datetime, str | None], Found],
    *,
    zone: str | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    now, is_new = datetime.now(UTC), not Deployment.is_deployment(target.folder)
    zone = zone_name(zone) if zone else None
    with progress("Importing"):
        report = import_jobs(read(now, zone), target.folder, now, dry_run=dry_run)
    if is_new and any(job.written for job in report.jobs):
        create_settings(target, zone, quietly=True)
    for warning in report.warnings:
        print_error(str(warning), "warning:")
    if as_json:
        print_json(report)
    else:
        _show(report)
    if any(job.outcome == Outcome.LEFT_OUT for job in report.jobs):
        click.get_current_context().exit(FAILURE)


def _show(report: Report) -> None:
    table(("LINE", "", "WORKFLOW", "FIRE TIMES", "RUNS"), map(_row, report.jobs))
    for job in report.jobs:
        if (found := job.comparison) and (found.only_before or found.only_now):
            say()
            say(f"{job.name} differs, in UTC:")
            table(None, [_times("before", found.only_before), _times("now", found.only_now)], "  ")
    say()
    if report.dry_run:
        say("This was a dry run, so nothing was written.")
    elif any(job.path for job in report.jobs):
        say("To cut over:")
        for number, step in enumerate(report.cutover, 1):
            show_text(f"{number}. {step}", "  ")


def _row(job: ImportedJob) -> list[str]:
    outcome = "new" if job.outcome == Outcome.WRITTEN and not job.written else job.outcome
    compared = "not compared" if job.path else ""
    if found := job.comparison:
        differing = len(found.only_before) + len(found.only_now)
        compared = f"{found.fires:,} {'sampled' if found.sampled else 'in a year'}, "
        compared += counted(differing, "difference") if differing else "the same"
    when = f"{job.schedule or ''}{' (paused)' * job.paused}"
    return [str(job.line or ""), outcome, job.path or job.name, compared, when]


def _times(side: str, times: Sequence[datetime]) -> tuple[str, str]:
    shown = [f"{each:%Y-%m-%d %H:%M:%S}" for each in times[:_MOST_SHOWN]]
    if len(times) > _MOST_SHOWN:
        shown.append(f"and {len(times) - _MOST_SHOWN:,} more, which --json lists")
    return f"only {side}", ", ".join(shown) or "none"
