"""The Python in the how-tos is taken from the examples, which the other tests here run."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLE_OF = {
    "asyncio": "fastapi",
    "celery": "celery",
    "django": "django",
    "testing": "pytest tasks",
}


def lines(code):
    """Without indentation, blank lines, or the dots that stand for a body."""
    return [line.strip().removesuffix(" ...") for line in code.splitlines() if line.strip()]


def is_taken_from(block, file):
    left = iter(lines(file.read_text()))
    return all(line in left for line in lines(block))


@pytest.mark.parametrize(("page", "example"), EXAMPLE_OF.items())
def test_each_block_is_lines_of_one_file_in_their_order(page, example):
    text = (ROOT / "docs" / f"{page}.md").read_text()
    blocks = re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    files = [file for each in example.split() for file in (ROOT / "examples" / each).rglob("*.py")]
    assert blocks
    assert [b for b in blocks if not any(is_taken_from(b, file) for file in files)] == []
