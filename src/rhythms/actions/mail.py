"""Mails what a command printed through the host's sendmail, as cron does."""

import logging
import os
import shutil
import socket
from collections.abc import Mapping
from pathlib import Path

from rhythms.actions.action import Context, Result
from rhythms.actions.process import Process, run_process

_SENDMAIL_FOLDERS = ("/usr/sbin", "/usr/lib")
_TIMEOUT = 60.0

log = logging.getLogger(__name__)


def mail(
    recipients: str, result: Result, fault: str | None, command: Process, context: Context
) -> str | None:
    """Mail the output, if there is any. Returns what went wrong: lost mail never fails a job."""
    if not (body := "\n".join(filter(None, (result.output, result.stderr)))):
        return None
    subject = f"Rhythms <{socket.gethostname()}> {context.workflow}: {fault or 'succeeded'}"
    headers = {"To": recipients, "Subject": context.hide(subject)}
    if sender := command.env.get("MAILFROM"):
        headers["From"] = sender
    if trouble := _send(headers, body, context):
        trouble = context.hide(f"the output was not mailed: {trouble}")
        log.warning("%s: %s", context.workflow, trouble)
    return trouble


def find_sendmail(environment: Mapping[str, str]) -> str | None:
    """The host's sendmail, which is often in a folder that only root has on its PATH."""
    folders = os.pathsep.join([environment.get("PATH", os.defpath), *_SENDMAIL_FOLDERS])
    return shutil.which("sendmail", path=folders)


def _send(headers: dict[str, str], body: str, context: Context) -> str | None:
    from email.message import EmailMessage

    if not (sendmail := find_sendmail(context.environment)):
        return "this host has no sendmail; install one, or drop mailto"
    message = EmailMessage()
    for name, value in {**headers, "Auto-Submitted": "auto-generated"}.items():
        message[name] = " ".join(value.split())
    message.set_content(body)
    ending = run_process(
        Process(
            [sendmail, "-i", "-t"],
            Path("/"),
            context.environment,
            stdin=message.as_bytes(),
            timeout=_TIMEOUT,
        )
    )
    return ending.fault and f"sendmail {ending.fault} {ending.stderr}".strip()
