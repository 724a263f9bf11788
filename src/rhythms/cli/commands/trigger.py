"""Firing a rhythm by hand: `run-now` and `backfill`."""

import time

import click

from rhythms.app.engine import Engine
from rhythms.cli.arguments import read_instant
from rhythms.cli.follower import POLL_SECONDS, Follower, has_news
from rhythms.cli.formats import get_rhythm
from rhythms.cli.group import FAILURE
from rhythms.cli.options import command, json_option, rhythm_argument
from rhythms.cli.output import note, print_json, progress, say
from rhythms.cli.target import Target
from rhythms.model.delivery import DeliveryState
from rhythms.model.formats import counted
from rhythms.model.limits import PAGE_ROWS
from rhythms.reports.statuses import DeliveryStatus
from rhythms.reports.wording import local_time

_WORK_WAITS = "the work waits until one starts"


@command("run-now backup", "run-now backup --wait")
@rhythm_argument
@click.option("--wait", is_flag=True, help="Follow what it starts, and exit 0 if all succeeds.")
@json_option
def run_now(target: Target, name: str, wait: bool, as_json: bool) -> None:
    """It takes the same path as a tick, works on a paused rhythm, and leaves the next tick alone.
    The work is done by the engine that is running.
    """
    engine = target.for_writing()
    rhythm = get_rhythm(engine, name)
    signal_id = engine.rhythms.run_now(name)
    if not as_json:
        say(f'Fired "{name}", as signal {signal_id}.')
    deliveries = engine.deliveries.list(signal_id=signal_id, limit=PAGE_ROWS)
    if not deliveries:
        note(f'Nothing receives "{rhythm.signal}", so nothing runs.')
    elif wait:
        zone = None if as_json else rhythm.timezone or "UTC"
        deliveries = _wait_for_deliveries(target, engine, signal_id, zone)
    else:
        target.warn_if_stopped(engine, _WORK_WAITS)
    if as_json:
        print_json({"signal_id": signal_id, "deliveries": deliveries})
    if wait and {each.state for each in deliveries} != {DeliveryState.SUCCEEDED}:
        click.get_current_context().exit(FAILURE)


@command(
    "backfill report --after 2027-01-01 --until 2027-01-08 --dry-run", "backfill report --after 3d"
)
@rhythm_argument
@click.option("--after", metavar="WHEN", required=True, help="The span starts just after this.")
@click.option("--until", metavar="WHEN", default="now", help="Its last instant. Default: now.")
@click.option("--dry-run", is_flag=True, help="List the ticks, and fire none.")
@click.option(
    "--force",
    is_flag=True,
    help="Fire also for time before it existed, or of which no record is left.",
)
@json_option
def backfill(
    target: Target, name: str, after: str, until: str, dry_run: bool, force: bool, as_json: bool
) -> None:
    """It fires the ticks that were missed or paused, by the schedule of their time. Each fires
    once, oldest first, under its own id.
    """
    engine = target.for_reading() if dry_run else target.for_writing()
    zone, now = get_rhythm(engine, name).timezone, engine.clock.now()
    span = read_instant(after, "--after", now, zone), read_instant(until, "--until", now, zone)
    with progress("Backfilling"):
        ticks = engine.rhythms.backfill(name, *span, force=force, dry_run=dry_run)
    if as_json:
        print_json(ticks)
    else:
        for tick in ticks:
            say(local_time(tick, zone))
        say(f'{"Would fire" if dry_run else "Fired"} {counted(len(ticks), "tick")} of "{name}".')
    if ticks and not dry_run:
        target.warn_if_stopped(engine, _WORK_WAITS)


def _wait_for_deliveries(
    target: Target, engine: Engine, signal_id: str, zone: str | None
) -> list[DeliveryStatus]:
    """Wait until the signal's deliveries have ended or no engine is running, and return them.

    Their journals are printed meanwhile, unless `zone` is None.
    """
    follower = Follower(engine, zone)
    while True:
        deliveries = engine.deliveries.list(signal_id=signal_id, limit=PAGE_ROWS)
        for each in reversed(deliveries) if zone else ():
            if has_news(each):
                follower.print_new(each)
        if all(each.ended_at for each in deliveries) or target.warn_if_stopped(engine, _WORK_WAITS):
            return deliveries
        time.sleep(POLL_SECONDS)
