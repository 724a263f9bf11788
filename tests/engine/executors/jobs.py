"""Functions that child processes import."""

import logging
import os
import signal as signals
import subprocess
import threading
import time
from contextvars import ContextVar
from functools import wraps
from pathlib import Path

from rhythms import Engine, GiveUp, Retry, Snooze, current_attempt
from tests.support.waiting import wait_until

tenant = ContextVar("tenant", default=None)


class Declined(Exception):
    def __init__(self, card, *, code):
        super().__init__(f"{card} was declined with {code}")


def with_tenant(attempt):
    tenant.set(attempt.signal.payload.get("tenant"))
    yield


def describe(signal):
    attempt = current_attempt()
    return [os.getpid(), attempt.receptor, attempt.number, attempt.delivery_id, tenant.get()]


async def describe_async(signal):
    return describe(signal)


def double(number):
    return {"process": os.getpid(), "doubled": 2 * number}


def not_json():
    return float("nan")


def misbehave(signal):
    match signal.payload["how"]:
        case "snooze":
            raise Snooze("1h")
        case "retry":
            raise Retry("busy", after="2h")
        case "give up":
            raise GiveUp("no such user")
        case "odd init":
            raise Declined("visa", code=51)
        case "no pickle":
            error = ValueError("holds a lock")
            error.lock = threading.Lock()
            raise error
        case "exit":
            raise SystemExit(3)
        case "die":
            os.kill(os.getpid(), signals.SIGKILL)
        case "log":
            logging.getLogger("jobs").debug("too quiet")
            logging.getLogger("jobs").info("%d rows", 3, extra={"table": "users"})
        case "emit":
            Engine(signal.payload["database"]).emit("from.child")
    return os.getpid()


def hang(signal):
    current_attempt().progress(1, of=2)
    subprocess.run(["sh", "-c", f"{signal.payload['hold']}; sleep 60"], check=False)


def wait_for_file(signal):
    path = Path(signal.payload["path"])
    path.with_suffix(".wanted").touch()
    wait_until(path.exists)


def nap(signal):
    time.sleep(0.2)
    return os.getpid()


def plain(signal):
    return "inner"


def shouting(function):
    return wraps(function)(lambda signal: function(signal).upper())


undecorated, plain = plain, shouting(plain)
