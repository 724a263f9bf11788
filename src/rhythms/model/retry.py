"""How long a failed attempt waits before the next."""

from zlib import crc32

from rhythms.model.clock import MINUTE

LONGEST_BACKOFF = 15 * MINUTE


def backoff_delay(first: int, failures: int, seed: str) -> int:
    """Microseconds to wait after the `failures`th failure: `first`, doubling up to a ceiling.

    Up to a quarter more is added, by a hash of `seed`, so that deliveries which failed together
    do not all come back together.
    """
    delay = min(first << min(failures - 1, 40), max(first, LONGEST_BACKOFF))
    return delay + delay * (crc32(f"{seed}:{failures}".encode()) % 256) // 1024
