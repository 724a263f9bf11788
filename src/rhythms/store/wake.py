"""What a commit wakes, in this process and in others."""

from enum import IntFlag

# The PostgreSQL channel on which commits are announced.
CHANNEL = "rhythms"


class Wake(IntFlag):
    """The loops that a commit gives something to do."""

    NONE = 0
    FIRING = 1
    DISPATCH = 2
    ALL = 3
    # A delivery that this process may have claimed has been cancelled.
    CANCELLATION = 4
    # A call has ended, and somebody may be waiting for its result.
    RESULT = 8
    # Something may have changed, and it is not known what.
    UNKNOWN = ALL | RESULT


def notice(wakes: Wake, sender: str) -> str:
    """The text that announces `wakes`. The listener of the `sender` itself ignores it."""
    return f"{int(wakes)} {sender}"
