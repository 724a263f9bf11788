"""How often to look for other processes' commits, where nothing announces them."""

import threading
import time

# Seconds between looks.
SHORTEST_INTERVAL = 0.0005
LONGEST_INTERVAL = 0.1
# In between, a pause is this share of the time for which a change has been expected.
BACKOFF = 1 / 16


class PollingPace:
    """Quick just after `hurry`, and back at the idle pace within two seconds."""

    def __init__(self) -> None:
        self._hurried = threading.Condition()
        self._hurried_at = float("-inf")

    def hurry(self) -> None:
        with self._hurried:
            if self._interval() > 2 * SHORTEST_INTERVAL:
                self._hurried.notify_all()
            self._hurried_at = time.monotonic()

    def wait(self, stop: threading.Event) -> bool:
        """Pause until the next look, and say whether to take it."""
        with self._hurried:
            self._hurried.wait(self._interval())
        return not stop.is_set()

    def _interval(self) -> float:
        share = BACKOFF * (time.monotonic() - self._hurried_at)
        return min(max(share, SHORTEST_INTERVAL), LONGEST_INTERVAL)
