"""The manual's examples run, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from rhythms import Engine

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("deployments/*/*.md")])
# These show excerpts of the programs in examples/, which have tests of their own.
EXCERPTS = {"asyncio.md", "celery.md", "django.md", "testing.md", "web.md"}
# This one needs a Django project, in which tests/integrations/test_django_tasks.py runs it.
RUN_ELSEWHERE = EXCERPTS | {"django-tasks.md"}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def named(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@named([page for page in PAGES if blocks(page, "python") and page.name not in RUN_ELSEWHERE])
def test_the_python_on_a_page_runs(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(blocks(page, "python")))
    done = subprocess.run(
        [sys.executable, "-c", "import page"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def files_of(page):
    heads = (re.match(r"# (\S+\.yaml)\n", block) for block in blocks(page, "yaml"))
    return {head[1]: head.string for head in heads if head}


@named([page for page in PAGES if files_of(page)])
def test_the_files_on_a_page_make_a_deployment(page, tmp_path):
    for name, text in files_of(page).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert Engine.from_deployment(tmp_path, ":memory:").apply(dry_run=True)


@named(PAGES)
def test_the_links_on_a_page_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
