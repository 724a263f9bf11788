"""An application with an engine of its own."""

from rhythms import Engine

engine = Engine("sqlite:///briefs.db", timezone="Europe/Berlin")


@engine.scheduled("0 6 * * *")
def morning_brief(signal):
    engine.emit("brief.sent")
