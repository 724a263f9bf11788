"""`pings`: the jobs that run elsewhere and report in."""

from rhythms.cli.formats import moment, relative
from rhythms.cli.options import command, json_option
from rhythms.cli.output import note, print_json, table
from rhythms.cli.target import Target
from rhythms.schedule import format_duration


@command("pings", "pings --json")
@json_option
def pings(target: Target, as_json: bool) -> None:
    """Each is a source with a "ping" key. With --json, each has its latest reports too."""
    engine = target.for_reading()
    found, now = engine.pings.list(), engine.clock.now()
    if as_json:
        print_json(found)
    elif found:
        rows = [
            (
                each.name,
                each.state,
                relative(each.last_ping_at, now) or "never",
                moment(each.expected_at, now, each.schedule.timezone),
                f"{each.schedule.in_words()}, grace {format_duration(each.grace)}",
            )
            for each in found
        ]
        table(("NAME", "STATE", "LAST", "EXPECTED", "SCHEDULE"), rows)
    else:
        note('There are no pings. Declare one in sources/, with a "ping" key.')
