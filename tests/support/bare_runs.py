"""The least of a workflow that can wait, so that the store's side is tested without replay."""

import json
from datetime import datetime
from itertools import count

from rhythms import Snooze, current_attempt
from rhythms.app.registry import Declared
from rhythms.model.calls import Call, CallOptions, Child
from rhythms.model.receptor import Receptor
from rhythms.model.waits import FOREVER, Wanted, decode_signal
from rhythms.ops.enqueue import enqueue
from rhythms.schedule import parse_duration


class BareRun:
    """Its calls are known by their order. `before_sleep` is called once a wait is registered."""

    def __init__(self, before_sleep):
        self.attempt = current_attempt()
        self._before_sleep = before_sleep
        self._journal = {(each.kind, each.step): each for each in self.attempt.journal()}
        self._steps = map(str, count())

    def wait_for(self, pattern, match=None, timeout=None):
        step = next(self._steps)
        until = timeout and self.attempt.now() + parse_duration(timeout)
        if until and (started := self._journal.get(("wait_started", step))):
            until = datetime.fromisoformat(started.detail["until"])
        ended = self._journal.get(("wait_ended", step)) or self.attempt.take_signal(
            step, Wanted.checked(pattern, match), until
        )
        signal = (ended or self._sleep(until)).detail["signal"]
        return signal and decode_signal(signal)

    def start(self, receptor, *arguments, **options):
        calls = [Call(receptor, json.dumps(each), CallOptions(**options)) for each in arguments]
        children = [Child(next(self._steps), call) for call in calls]
        started = [self._journal.get(("child_started", each.step)) for each in children]
        events = started if all(started) else self.attempt.start_children(children)
        return [each.detail["id"] for each in events]

    def join(self, ids):
        step = next(self._steps)
        ended = self._journal.get(("join_ended", step)) or self.attempt.join_children(step, ids)
        return (ended or self._sleep(None)).detail["outcomes"]

    def restart(self):
        self.attempt.restart({})
        raise Snooze(0)

    def _sleep(self, until):
        self._before_sleep()
        raise Snooze(until or FOREVER)


class Flow:
    """Declares `body(run, **arguments)` as a workflow, and keeps what its runs return."""

    def __init__(self, engine, body, name="flow", before_sleep=lambda: None, **options):
        self.engine, self.name, self.results, self.wakes = engine, name, [], 0

        def handle(signal):
            self.wakes += 1
            self.results.append(body(BareRun(before_sleep), **signal.payload))

        receptor = Receptor(
            name, (), handle, kind="workflow", parameters="{}", may_wait=True, **options
        )
        engine.declare(Declared.by(__name__, receptor))
        engine.run_until_idle()

    def enqueue(self, **arguments):
        """Returns the id of the run's delivery."""
        call = Call(self.name, json.dumps(arguments), CallOptions())
        signal_id = enqueue(self.engine._context.store, call)
        return self.engine.deliveries.list(signal_id=signal_id)[0].id

    def run(self, **arguments):
        run_id = self.enqueue(**arguments)
        self.engine.run_until_idle()
        return run_id
