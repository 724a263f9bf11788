"""Readable names for a crontab's jobs, which depend on each job's own line alone."""

import hashlib
import re
from collections import Counter
from itertools import dropwhile, takewhile

from rhythms.deployment.crontab.lines import Job

_LONGEST_STEM = 40
_MOST_WORDS = 3

# Commands that prepare or guard the real one, and those that only start it.
_PRELUDES = frozenset(
    {"cd", "test", "[", "[[", "sleep", "command", "source", ".", "export", "set", "umask", "if"}
)
_WRAPPERS = frozenset(
    {"env", "nice", "ionice", "nohup", "sudo", "exec", "flock", "timeout", "chronic", "then", "{"}
)
_INTERPRETER = re.compile(r"(?:ba|da|z)?sh|python[0-9.]*|perl|ruby|node|php[0-9.]*")
_SCRIPT = re.compile(r"\.(?:sh|bash|py|pl|rb|js|php)\Z")
_WORD = re.compile(r"[^\W\dA-Z]+(?:[-:.][^\W\dA-Z]+)*")
_PATH = re.compile(r"[~.]?(?:/[\w.-]+)*/[^\W\d]+(?:[-.][^\W\d]+)*/?")
_NOISE = re.compile(r"-.*|\w+=.*|[0-9.]+[smhd]?|.*\.(?:lock|lck|pid)|.*/lock/.*")


def name_of(job: Job, taken: Counter[str]) -> str:
    """A name such as "backup-home-3f9a1c". A line that `taken` has seen before gets a number."""
    line = "\0".join((job.when, job.user or "", job.text.rstrip()))
    name = f"{_stem(job.command)}-{hashlib.sha256(line.encode()).hexdigest()[:6]}"
    taken[name] += 1
    return name if taken[name] == 1 else f"{name}-{taken[name]}"


def _stem(command: str) -> str:
    for part in re.split(r"&&|\|\||[;|]", re.sub("[\"'()]", "", command[:1_000])):
        words = list(dropwhile(_is_lead_in, re.split(r"[0-9&]?[<>]|\s#", part)[0].split()))
        if words and _base(words[0]) not in _PRELUDES:
            # A name is stored and shown, so leave out options and URLs, which may hold secrets.
            plain = list(takewhile(_WORD.fullmatch, words[1:]))
            paths = [word for word in words[1 + len(plain) :] if _PATH.fullmatch(word)]
            chosen = [_SCRIPT.sub("", _base(word)) for word in (words[0], *plain, *paths)]
            if stem := "-".join(re.findall(r"[^\W_]+", " ".join(chosen[:_MOST_WORDS]).lower())):
                return stem[:_LONGEST_STEM].rstrip("-")
    return "job"


def _is_lead_in(word: str) -> bool:
    base = _base(word)
    return base in _WRAPPERS or bool(_INTERPRETER.fullmatch(base) or _NOISE.fullmatch(word))


def _base(word: str) -> str:
    return word.rstrip("/").rpartition("/")[2]
