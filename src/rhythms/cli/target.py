"""The target of a command: the deployment that `-d`, `--db` and `--name` select."""

import os
import re
import shlex
import sys
import traceback
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rhythms.cli.output import note
from rhythms.model.errors import ConfigurationError, InvalidInput, Problem, did_you_mean

if TYPE_CHECKING:
    from rhythms.app.engine import Engine

_MODULE_AND_NAME = re.compile(r"[\w./-]+:[\w.]+")


@dataclass(frozen=True, slots=True)
class Target:
    """Opens the selected deployment's engine, and closes it when the command ends."""

    folder: Path
    database: str | None = None
    name: str | None = None
    # The engine of a program that calls `invoke`.
    embedded: "Engine | None" = None
    options_given: tuple[str, ...] = ()

    def for_reading(self) -> "Engine":
        """The engine, unchanged. If its folder was never applied, tell the user how to do so."""
        from rhythms.app.check import is_unseeded

        engine = self.open()
        if is_unseeded(engine):
            note(
                "This deployment has never been run, so it has no rhythms yet. Start it with "
                f'"{self.command_line("run")}", or only seed it with '
                f'"{self.command_line("apply")}".'
            )
        return engine

    def for_writing(self) -> "Engine":
        """The engine, with its database upgraded, and its folder applied if it never was."""
        from rhythms.app.check import is_unseeded

        engine = self.open(may_be_empty=True)
        # A command may read before it writes, and a read does not upgrade.
        if engine.needs_migration():
            engine.migrate()
        if is_unseeded(engine):
            engine.apply()
            note("Applied the deployment's files first, as that had never been done.")
        return engine

    def with_declarations(
        self, crontabs: Sequence[str] = (), *, system: bool = False, inherit_env: bool = False
    ) -> "Engine":
        """The engine with any `crontabs` added, for a command that needs its files or its code."""
        from rhythms.deployment import Deployment

        if crontabs:
            from rhythms.app.crontabs import CrontabOrigin

            engine = self.open(may_be_new=True)
            engine.add_origin(
                CrontabOrigin(crontabs, engine.workspace, system=system, inherit_env=inherit_env)
            )
            return engine
        if inherit_env:
            raise InvalidInput("--inherit-env is for the jobs of a crontab; add --crontab FILE")
        if system:
            raise InvalidInput("--system says how to read a crontab; add --crontab FILE")
        if not (self.embedded or self._names_a_module() or Deployment.is_deployment(self.folder)):
            raise self._no_deployment()
        return self.open()

    def open(self, *, may_be_empty: bool = False, may_be_new: bool = False) -> "Engine":
        """The engine, unchanged.

        `may_be_empty` accepts a database that no engine has used. `may_be_new` also accepts a name
        that the database does not have, or a folder with no deployment files.
        """
        if self.embedded is not None:
            self._reject_options("-d", "--db", "--name")
            return self.embedded
        engine = self._engine(may_be_empty, may_be_new)
        return click.get_current_context().with_resource(closing(engine))

    def for_database(self) -> "Engine":
        """An engine for work on the whole database, whichever deployments it holds."""
        from rhythms.deployment import Deployment

        database = self.database or os.environ.get("RHYTHMS_DB")
        if database and not Deployment.is_deployment(self.folder):
            return replace(self, name=self.name or "default").open(may_be_new=True)
        return self.open()

    def command_line(self, command: str) -> str:
        """`command` as the user would type it for this folder."""
        program = click.get_current_context().find_root().info_name
        here = self.embedded is not None or self.folder == Path()
        return f"{program} {command}" + ("" if here else f" -d {shlex.quote(str(self.folder))}")

    def warn_if_stopped(self, engine: "Engine", consequence: str = "") -> bool:
        """Tell the user if no engine is running, and return whether that is so."""
        stopped = not engine.workers()
        if stopped:
            consequence = consequence or "nothing fires until one starts"
            note(f'No engine is running, so {consequence}: "{self.command_line("run")}".')
        return stopped

    def _engine(self, may_be_empty: bool, may_be_new: bool) -> "Engine":
        from rhythms.app.engine import Engine
        from rhythms.deployment import Deployment

        if self._names_a_module():
            self._reject_options("--db", "--name")
            return _import_engine(str(self.folder))
        database = self.database or os.environ.get("RHYTHMS_DB")
        if Deployment.is_deployment(self.folder) or (may_be_new and not database):
            return Engine.from_deployment(self.folder, self.database, name=self.name)
        if not database or not self.folder.is_dir():
            raise self._no_deployment()
        return Engine(database, self._name_in(database, may_be_empty, may_be_new))

    def _reject_options(self, *options: str) -> None:
        # Ignoring the option would change a different deployment from the one that the user named.
        if unusable := [option for option in self.options_given if option in options]:
            raise InvalidInput(
                f"{unusable[0]} cannot redirect an engine that a program has made; "
                'for another deployment, use "rhythms" with --db alone'
            )

    def _names_a_module(self) -> bool:
        return bool(_MODULE_AND_NAME.fullmatch(str(self.folder))) and not self.folder.is_dir()

    def _name_in(self, database: str, may_be_empty: bool, may_be_new: bool) -> str:
        from rhythms.app.location import deployments_in

        name, known = self.name or os.environ.get("RHYTHMS_NAME"), deployments_in(database)
        if not known:
            if not (may_be_empty or may_be_new):
                raise InvalidInput("no engine has ever used that database; check --db")
            return name or "default"
        names = ", ".join(known)
        if name and name not in known and not may_be_new:
            remedy = did_you_mean(name, known) or f"; it has {names}"
            raise InvalidInput(f'that database has no deployment "{name}"{remedy}')
        if not name and len(known) > 1:
            raise InvalidInput(f"that database has several deployments; give --name one of {names}")
        return name or known[0]

    def _no_deployment(self) -> ConfigurationError:
        what = "holds no deployment" if self.folder.is_dir() else "is not a folder"
        remedy = 'name one with -d FOLDER, or start one with "rhythms init"'
        if self.database or os.environ.get("RHYTHMS_DB"):
            remedy = "name one with -d FOLDER, or a program's engine with -d MODULE:NAME"
        if self.folder.is_file() and self.folder.suffix == ".py":
            remedy = f"name the Engine in it, as in {self.folder}:engine"
        elif self.folder.is_file():
            remedy = "name a deployment's folder, or run a crontab with --crontab FILE"
        return ConfigurationError([Problem(f"{what}; {remedy}", str(self.folder.absolute()))])


def _import_engine(reference: str) -> "Engine":
    from rhythms.app.engine import Engine
    from rhythms.model.outcome import describe_error

    module, _, name = reference.partition(":")
    module = module.removesuffix(".py").removeprefix("./").replace("/", ".")
    # As with "python -m", the user's own modules are those of the present directory.
    sys.path.insert(0, str(Path.cwd()))
    try:
        engine = reduce(getattr, name.split("."), import_module(module))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.name == "<module>"][-1:]
        place = (own[0].filename, own[0].lineno) if own else (reference, None)
        raise ConfigurationError([Problem(describe_error(error), *place)]) from None
    if not isinstance(engine, Engine):
        raise InvalidInput(f"{reference} is of type {type(engine).__name__}; name an Engine")
    return engine
