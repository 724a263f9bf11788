"""Reaps orphaned processes when `rhythms` is process 1 of a container."""

import os
import signal

# The si_code of a signal that the terminal sent to its whole foreground group.
_FROM_KERNEL = 0x80


def continue_under_reaper() -> None:
    """Fork, and return in the child. The parent reaps orphans and forwards signals until it exits.

    One process cannot do both jobs: reaping would consume the exit statuses that steps wait for.
    """
    handled = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGCHLD}
    unblocked = signal.pthread_sigmask(signal.SIG_BLOCK, handled)
    child = os.fork()
    if not child:
        signal.pthread_sigmask(signal.SIG_SETMASK, unblocked)
        return
    while True:
        got = signal.sigwaitinfo(handled)
        if got.si_signo == signal.SIGCHLD:
            _reap(child)
        # Do not forward the terminal's Ctrl-C: the child got it too, and a second one would
        # interrupt its work.
        elif got.si_signo != signal.SIGINT or got.si_code != _FROM_KERNEL:
            os.kill(child, got.si_signo)


def _reap(child: int) -> None:
    while (ended := os.waitpid(-1, os.WNOHANG))[0]:
        if ended[0] == child:
            status = os.waitstatus_to_exitcode(ended[1])
            os._exit(status if status >= 0 else 128 - status)
