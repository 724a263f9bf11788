"""A step for tests of a shutdown."""

from rhythms.model.attempt import active_attempt


def step_until_draining(begun):
    """A step that sets `begun`, and lasts until its engine is told to stop."""

    def until_draining():
        attempt = active_attempt.get()
        begun.set()
        while not attempt.draining:
            attempt.stopping.wait(0.005)

    return until_draining
