"""The root command. It loads subcommands on demand, and turns errors into exit statuses."""

import errno
import sys
from dataclasses import dataclass
from importlib import import_module
from inspect import cleandoc
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rhythms.cli.catalog import COMMANDS, SECTIONS

if TYPE_CHECKING:
    from rhythms.app.engine import Engine

FAILURE = 1
USAGE = 2
INTERRUPTED = 130

_EXAMPLES = """\b
Examples:
  rhythms init jobs && rhythms run jobs
  rhythms run --crontab my.crontab
  rhythms why backup -d jobs
  rhythms next "0 6 * * MON-FRI" --tz Europe/Berlin

"rhythms COMMAND --help" has more. Exit status: 0 for success, 1 for a failure, 2 for a mistake
in the command or the files.
"""


@dataclass
class Settings:
    """What `invoke` passes to the commands: the engine of the program that calls it, if any."""

    engine: "Engine | None" = None


class _Root(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        location, summary = COMMANDS[cmd_name]
        module, _, function = location.partition(":")
        command: click.Command = getattr(import_module(f"rhythms.cli.commands.{module}"), function)
        if command.short_help is None:
            command.name, command.short_help = cmd_name, summary
            command.help = f"{summary}.\n\n{cleandoc(command.help or '')}"
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not ctx.resilient_parsing:
            from rhythms.model.errors import did_you_mean

            ctx.fail(f'there is no command "{args[0]}"{did_you_mean(args[0], COMMANDS)}')
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for title, entries in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), e.summary) for name, e in entries.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo(file=sys.stderr)
            ctx.exit(INTERRUPTED)
        except Exception as error:
            status = _report(error)
            if status is None:
                raise
            ctx.exit(status)


def _report(error: Exception) -> int | None:
    """Print an expected error and return its exit status. Return None for any other."""
    from rhythms.cli.output import print_error
    from rhythms.model.errors import ConfigurationError, InvalidInput, RhythmsError
    from rhythms.schedule import ScheduleError

    if isinstance(error, ConfigurationError):
        for problem in error.problems:
            print_error(str(problem))
        return USAGE
    if isinstance(error, RhythmsError | ScheduleError):
        print_error(str(error))
        return USAGE if isinstance(error, InvalidInput | ScheduleError) else FAILURE
    # Leave a broken pipe to Click, which exits quietly.
    if isinstance(error, OSError) and error.errno != errno.EPIPE:
        print_error(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        return FAILURE
    return None


@click.group(
    cls=_Root,
    epilog=_EXAMPLES,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 80},
)
@click.version_option(package_name="rhythms-engine", message="rhythms %(version)s")
@click.option("-d", "--deployment", "folder", type=click.Path(path_type=Path), hidden=True)
@click.option("--db", "database", hidden=True)
def root(**_: object) -> None:
    """Rhythms turns time into signals, and runs what responds to them."""
    # The options may come before the subcommand, which reads them from this command's context.
