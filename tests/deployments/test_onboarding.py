"""Welcome, sleep three days, check, and remind if need be."""

from email import message_from_bytes


def outbox(folder):
    letters = (message_from_bytes(each.read_bytes()) for each in (folder / "outbox").iterdir())
    return sorted((letter["To"], letter["Subject"]) for letter in letters)


def test_only_those_who_stayed_away_are_reminded_across_a_restart(boot, example, clock):
    folder = example("onboarding")
    engine = boot(folder)
    for email in ("back@example.com", "away@example.com", "away@example.com"):
        engine.emit("user.signed_up", {"email": email}, key=email)
    engine.run_until_idle()
    welcomes = [("away@example.com", "Welcome"), ("back@example.com", "Welcome")]
    clock.advance("71h")
    engine.emit("user.active", {"email": "Back@example.com"})
    engine.run_until_idle()
    assert outbox(folder) == welcomes
    clock.advance("1h")
    engine = boot(folder)
    assert outbox(folder) == [("away@example.com", "Need a hand?"), *welcomes]
    assert {each.state for each in engine.deliveries.list()} == {"succeeded"}
