"""`manage.py rhythms …`: the `rhythms` command, on the project's engine."""

import argparse
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from rhythms.cli import invoke
from rhythms.integrations.django.project import engine


class Command(BaseCommand):  # type: ignore[misc]
    """Hands its arguments on, and takes the exit status back."""

    help = "Run and operate the project's rhythms."

    def create_parser(self, prog_name: str, subcommand: str, **options: Any) -> Any:
        return super().create_parser(prog_name, subcommand, add_help=False, **options)

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("-h", "--help", action="store_true")
        parser.add_argument("args", nargs=argparse.REMAINDER)

    def handle(self, *args: str, **options: Any) -> None:
        # Django has already acted on these two, wherever they stand.
        own = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        own.add_argument("--settings")
        own.add_argument("--pythonpath")
        _, argv = own.parse_known_args(args)
        with (
            redirect_stdout(options.get("stdout") or sys.stdout),
            redirect_stderr(options.get("stderr") or sys.stderr),
        ):
            argv += ["--help"] if options["help"] else []
            status = invoke(argv, engine=engine, program="manage.py rhythms")
        if status and self._called_from_command_line:
            raise SystemExit(status)
        if status:
            raise CommandError(f"rhythms ended with status {status}", returncode=status)
