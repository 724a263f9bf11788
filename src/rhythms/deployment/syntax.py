"""Turns a YAML parser's error into a message that says how to fix the line."""

import re

from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import ReaderError

from rhythms.model.errors import Problem

QUOTE_IT = "put the whole value in quotes"
NO_BREAK_SPACE = "has a no-break space, as pasted text often does; use plain spaces"
BAD_ESCAPE = "in double quotes a backslash starts an escape; use single quotes, or write \\\\"

_VALUE = re.compile(r"\s*(?:-\s+)*(?:[\w.-]+:\s+)?(?P<value>.*)")
_NO_SPACE = re.compile(r"\s*(?:-\s+)*(?P<key>\w+):[^ \t/]")
_CONFLICT = re.compile(r"^(?:<{7}|>{7}) ", re.MULTILINE)


def explain(error: YAMLError, text: str, file: str) -> Problem:
    """`error` as a problem. It never quotes the line, which may hold a secret."""
    if isinstance(error, ReaderError):
        message = f"holds the control character U+{error.character:04X}; remove it"
        return Problem(message, file, text.count("\n", 0, error.position) + 1)
    if conflict := _CONFLICT.search(text):
        line = text.count("\n", 0, conflict.start()) + 1
        return Problem("holds the marks of a merge conflict; resolve it", file, line)
    assert isinstance(error, MarkedYAMLError)
    lines = text.split("\n")
    context = error.context or ""
    # The parser notices an unclosed quote or bracket lines later, so point at where it opens.
    began = error.context_mark and not (error.problem_mark and "block" in context)
    complaint = error.problem or context
    index = min((error.context_mark if began else error.problem_mark).line, len(lines) - 1)
    if "mapping values" in complaint and index and _NO_SPACE.match(lines[index - 1]):
        index -= 1
    return Problem(_cause(lines[index], context, complaint), file, index + 1)


def _cause(line: str, context: str, complaint: str) -> str:
    found = _VALUE.match(line)
    value = found["value"] if found else ""
    if "\t" in line.removesuffix(value) or "'\\t'" in complaint:
        return "YAML does not allow a tab here; use spaces"
    if "\xa0" in line.removesuffix(value) or ":\xa0" in line:
        return NO_BREAK_SPACE
    if value.startswith(("{{", "{%")):
        return f'YAML reads "{{" as the start of a mapping; {QUOTE_IT}'
    if value.startswith("```"):
        return "this is the fence of a Markdown block, not YAML; remove it"
    if crowded := _NO_SPACE.match(line):
        return f'put a space after "{crowded["key"]}:"'
    if "escape" in complaint:
        return BAD_ESCAPE
    if "quoted scalar" in context:
        return "a quote is opened here and never closed; close it"
    if value.startswith(("'", '"')) and value.rstrip()[-1] != value[0]:
        return f"text follows the closing quote; {QUOTE_IT} of the other kind"
    if "flow" in context:
        return (
            "a [ or { is not closed, or an item in it needs a comma after it or quotes around it "
            f"({complaint})"
        )
    if value.startswith(tuple("*@`%&!{[|>?,")):
        return f'YAML gives a leading "{value[0]}" a meaning of its own; {QUOTE_IT}'
    if "mapping values" in complaint and re.search(r":(\s|$)", value):
        return f'YAML reads ": " as the start of a mapping; {QUOTE_IT}'
    if "simple key" in context:
        return 'expected "key: value"; add the colon, or begin a comment with "#"'
    return f"is not valid YAML ({complaint}); check the quotes, and that keys line up"
