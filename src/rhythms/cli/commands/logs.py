"""`logs`: what the deliveries of a rhythm, a receptor or a signal did and printed."""

import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial

import click

from rhythms.app.engine import Engine
from rhythms.cli.arguments import optional_instant
from rhythms.cli.follower import POLL_SECONDS, Follower, has_news
from rhythms.cli.options import (
    command,
    completing,
    json_option,
    limit_option,
    receptor_names,
    rhythm_names,
    since_option,
)
from rhythms.cli.output import note, print_json
from rhythms.cli.target import Target
from rhythms.model.errors import NotFound, did_you_mean
from rhythms.reports.statuses import DeliveryStatus, to_plain

# The page size of each poll under --follow.
POLL_ROWS = 20

Find = Callable[..., list[DeliveryStatus]]


def _names(engine: Engine, typed: str) -> list[str]:
    return rhythm_names(engine, typed) + receptor_names(engine, typed)


@command("logs backup", "logs morning-brief --follow", "logs 42")
@click.argument("name", required=False, shell_complete=completing(_names))
@click.option("-f", "--follow", is_flag=True, help="Go on printing until Ctrl-C.")
@since_option
@limit_option(10)
@json_option
def logs(
    target: Target, name: str | None, follow: bool, since: str | None, limit: int, as_json: bool
) -> None:
    """NAME is a workflow or other receptor, a rhythm, or the id of a signal or a delivery. The
    oldest comes first. A step's output appears when the step ends, with "!" before standard error.
    """
    engine = target.for_reading()
    start = optional_instant(since, "--since", engine.clock.now(), engine.timezone)
    find = _finder(engine, name, start)
    page = find(limit=limit)[::-1]
    if as_json and not follow:
        print_json([to_plain(d) | {"journal": engine.deliveries.journal(d.id)} for d in page])
        return
    if not page:
        note("Nothing has been delivered" + (" in that time." if since else " yet."))
    follower = Follower(engine, engine.timezone, as_json=as_json)
    for each in page:
        follower.print_new(each)
    if follow:
        with suppress(KeyboardInterrupt):
            _follow(engine, find, follower, page)


def _finder(engine: Engine, name: str | None, since: datetime | None) -> Find:
    find = partial(engine.deliveries.list, since=since)
    if name is None:
        return find
    receptors = receptor_names(engine, name)
    if name in receptors:
        return partial(find, receptor=name)
    with suppress(NotFound):
        return partial(find, rhythm=engine.rhythms.get(name).name)
    with suppress(NotFound):
        return partial(find, signal_id=engine.signals.get(name).id)
    if name.isdecimal():
        return lambda **_: [engine.deliveries.get(int(name))]
    nearest = did_you_mean(name, [*receptors, *rhythm_names(engine, name[:2])])
    raise NotFound(f'no workflow, receptor, rhythm or signal goes by "{name}"{nearest}')


def _follow(engine: Engine, find: Find, follower: Follower, page: list[DeliveryStatus]) -> None:
    seen = {each.id for each in page}
    floor = min(seen, default=1) - 1
    unfinished = {each.id for each in page if each.ended_at is None}
    while True:
        time.sleep(POLL_SECONDS)
        # Ids can commit out of order, so page back until this poll overlaps the previous one.
        recent = find(limit=POLL_ROWS)
        while len(recent) % POLL_ROWS == 0 and recent and recent[-1].id > max(seen, default=floor):
            if not (older := find(limit=POLL_ROWS, before=recent[-1].id)):
                break
            recent += older
        unfinished |= {each.id for each in recent if each.id > floor} - seen
        # A delivery that had ended is open again if it was retried by hand.
        unfinished |= {each.id for each in recent if each.ended_at is None}
        seen = {each.id for each in recent}
        floor = max(floor, min(seen, default=1) - 1)
        for delivery_id in sorted(unfinished):
            delivery = engine.deliveries.get(delivery_id)
            if has_news(delivery) or delivery.kind == "workflow":
                follower.print_new(delivery)
            if delivery.ended_at:
                unfinished.remove(delivery_id)
                follower.forget(delivery_id)
