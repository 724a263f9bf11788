"""`service`: a systemd unit or a launchd property list that keeps `rhythms run` alive."""

import os
import plistlib
import re
import shlex
import sys
from contextlib import suppress
from pathlib import Path

import click

from rhythms.app.check import crontabs_left_out
from rhythms.cli.options import command, crontab_options
from rhythms.cli.output import note, print_error
from rhythms.cli.target import Target
from rhythms.model.errors import DatabaseError, InvalidInput
from rhythms.model.secrets import redact

# Seconds that running work has in which to end, before the service manager kills it.
DRAIN_SECONDS = 900

_UNIT = """\
[Unit]
Description=Rhythms: {name}
After=network.target
StartLimitIntervalSec=0

[Service]
ExecStart={command}
ExecReload=/bin/kill -HUP $MAINPID
WorkingDirectory={folder}
Environment={path}
Restart=always
RestartSec=5
# Only the engine gets SIGTERM, so that the commands of its steps can end.
KillMode=mixed
# A command that the kernel kills for its memory fails alone, and the others go on.
OOMPolicy=continue
TimeoutStopSec={drain}

[Install]
WantedBy={wanted_by}
"""


@command(
    "service jobs > ~/.config/systemd/user/rhythms-jobs.service",
    "service jobs --launchd > ~/Library/LaunchAgents/rhythms-jobs.plist",
    takes_folder=True,
)
@click.option(
    "--systemd/--launchd",
    default=sys.platform != "darwin",
    help="Which to print. Default: this host's.",
)
@crontab_options
def service(target: Target, systemd: bool, crontabs: tuple[str, ...], system: bool) -> None:
    """The unit runs this Python with the present PATH. Keep secrets in the deployment's .env."""
    engine = target.with_declarations(crontabs, system=system)
    folder = engine.folder.folder if engine.folder else Path.cwd()
    # -P stops files in the working directory from shadowing installed modules.
    argv = [sys.executable, "-P", "-m", "rhythms", "run"]
    argv.append(str(folder if engine.folder else target.folder))
    argv += [part for path in crontabs for part in ("--crontab", str(Path(path).absolute()))]
    argv += ["--system"] * system
    if database := target.database or os.environ.get("RHYTHMS_DB"):
        if redact(database) != database or "password=" in database:
            raise InvalidInput("anyone can read a unit; put RHYTHMS_DB in the deployment's .env")
        argv += ["--db", engine.workspace().variables["RHYTHMS_DB"]]
    if database or target.name or os.environ.get("RHYTHMS_NAME"):
        argv += ["--name", engine.deployment]
    label = "rhythms-" + re.sub(r"[^A-Za-z0-9_.-]+", "-", engine.deployment)
    if not all(part.isprintable() for part in (*argv, str(folder))):
        raise InvalidInput("a path holds a control character, which no unit can; rename it")
    (_systemd if systemd else _launchd)(label, argv, folder, os.environ.get("PATH", os.defpath))
    # The database need not be reachable yet.
    with suppress(DatabaseError):
        for warning in crontabs_left_out(engine):
            print_error(str(warning), "warning:")


def _systemd(label: str, argv: list[str], folder: Path, path: str) -> None:
    root = os.geteuid() == 0
    unit = _UNIT.format(
        name=label.removeprefix("rhythms-"),
        command=" ".join(_quoted(part).replace("$", "$$") for part in argv),
        folder=str(folder).replace("%", "%%"),
        path=_quoted(f"PATH={path}"),
        drain=DRAIN_SECONDS,
        wanted_by="multi-user.target" if root else "default.target",
    )
    click.echo(unit, nl=False)
    if root:
        note(f"Save it as /etc/systemd/system/{label}.service, and then run:")
        note(f"  systemctl enable --now {label}")
    else:
        note(f"Save it as ~/.config/systemd/user/{label}.service, and then run:")
        note(f"  systemctl --user enable --now {label} && loginctl enable-linger")


def _launchd(label: str, argv: list[str], folder: Path, path: str) -> None:
    log = str(Path.home() / "Library" / "Logs" / f"{label}.log")
    job = {
        "Label": label,
        "ProgramArguments": argv,
        "WorkingDirectory": str(folder),
        "EnvironmentVariables": {"PATH": path},
        "RunAtLoad": True,
        "KeepAlive": True,
        "ExitTimeOut": DRAIN_SECONDS,
        "StandardOutPath": log,
        "StandardErrorPath": log,
    }
    click.echo(plistlib.dumps(job, sort_keys=False).decode(), nl=False)
    note(f"Save it as ~/Library/LaunchAgents/{label}.plist, and then run:")
    note(f"  launchctl bootstrap gui/$UID ~/Library/LaunchAgents/{label}.plist")


def _quoted(word: str) -> str:
    """Quote `word` for a systemd unit file."""
    escaped = word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    return escaped if shlex.quote(word) == word else f'"{escaped}"'
