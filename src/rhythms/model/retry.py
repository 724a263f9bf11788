"""The retry policy of receptors and steps: whether a failed attempt is repeated, and when."""

from zlib import crc32

from rhythms.model.clock import MINUTE
from rhythms.model.receptor import GiveUp, Retry

LONGEST_BACKOFF = 15 * MINUTE
# A wait that a server asks for is kept exactly this often. After that many runs may be queueing
# for that server, so they back off too.
EXACT_WAITS = 3


def retry_delay(
    error: BaseException | None,
    *,
    failures: int,
    retries: int,
    backoff: int,
    seed: str,
    retry_after: int | None = None,
) -> int | None:
    """Microseconds to wait after the `failures`th failure, or None if it is final.

    `retry_after` is the wait that the other side has asked for.
    """
    if isinstance(error, Retry):
        return error.after
    if isinstance(error, GiveUp) or failures > retries:
        return None
    if retry_after is not None and failures <= EXACT_WAITS:
        return retry_after
    return max(_backoff_delay(backoff, failures, seed), retry_after or 0)


def _backoff_delay(first: int, failures: int, seed: str) -> int:
    """`first`, doubled for each failure up to a ceiling.

    Up to a quarter more is added, by a hash of `seed`, so that deliveries which failed together
    do not all come back together.
    """
    delay = min(first << min(failures - 1, 40), max(first, LONGEST_BACKOFF))
    return delay + delay * (crc32(f"{seed}:{failures}".encode()) % 256) // 1024
