"""Being process 1 of a container, which inherits every orphan and must wait for them all."""

import os
import signal

# The si_code of a signal that the terminal sent to its whole foreground group.
_FROM_KERNEL = 0x80


def continue_under_reaper() -> None:
    """Return in a child, while this process reaps, passes signals on, and exits as the child does.

    A process that both reaped and ran commands would take their exit statuses from its own steps.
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
        # The child has had the terminal's Ctrl-C already, and a second would interrupt its work.
        elif got.si_signo != signal.SIGINT or got.si_code != _FROM_KERNEL:
            os.kill(child, got.si_signo)


def _reap(child: int) -> None:
    while (ended := os.waitpid(-1, os.WNOHANG))[0]:
        if ended[0] == child:
            status = os.waitstatus_to_exitcode(ended[1])
            os._exit(status if status >= 0 else 128 - status)
