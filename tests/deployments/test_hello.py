"""The first thing that a newcomer runs."""

from datetime import timedelta

from tests.support.command import call


def test_it_needs_no_secret_and_greets_within_seconds(boot, example, clock, capsys):
    folder = example("hello")
    assert call(capsys, "check", folder, "--strict").status == 0
    engine = boot(folder)
    engine.run_until(clock.now() + timedelta(seconds=5))
    assert [each.output for each in engine.deliveries.list()] == [
        "Hello, it is 12:00:04 UTC",
        "Hello, it is 12:00:02 UTC",
    ]
