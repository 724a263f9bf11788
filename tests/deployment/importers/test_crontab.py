import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rhythms.actions import Workspace
from rhythms.deployment import Deployment
from rhythms.deployment.crontab.translation import Translator
from rhythms.model.errors import ConfigurationError
from tests.support.imports import import_crontab

TAB = "# Copies the photos\n0 3 * * * copy-photos /home\n"


def written(imported):
    return [Path(job.path) for job in imported.jobs if job.written]


def test_a_job_becomes_a_file_that_explains_itself(tmp_path):
    imported = import_crontab(TAB, tmp_path / "new")
    [file] = written(imported)
    assert file == tmp_path / f"new/workflows/{imported.jobs[0].name}.yaml"
    text = file.read_text()
    assert text.startswith("# Copies the photos\n# From a crontab: runs at 03:00 every day")
    for part in "timezone: Europe/Lisbon", "write fire_once", "write skip or queue":
        assert part in text


def test_cron_is_stopped_before_rhythms_starts(tmp_path):
    steps = import_crontab(TAB, tmp_path / "my jobs").cutover
    assert "crontab -r" in steps[1]
    assert steps[2].endswith(f"rhythms run '{tmp_path}/my jobs'")


def test_importing_again_adds_only_what_is_new(tmp_path):
    import_crontab(TAB, tmp_path)
    again = import_crontab(f"@hourly poll\n{TAB}", tmp_path)
    assert ([job.written for job in again.jobs], again.warnings) == ([True, False], [])


def test_a_workflow_that_was_edited_and_moved_is_kept(tmp_path):
    [file] = written(import_crontab(TAB, tmp_path))
    moved = file.rename(file.with_name("photos.yml"))
    edited = moved.read_text().replace("catchup: skip", "catchup: fire_once")
    moved.write_text(edited)
    again = import_crontab(TAB, tmp_path)
    assert (list(file.parent.iterdir()), moved.read_text()) == ([moved], edited)
    assert "workflows/photos.yml is already there and differs" in again.warnings[0].message


def test_a_broken_file_of_the_same_name_is_kept(tmp_path):
    [file] = written(import_crontab(TAB, tmp_path))
    file.write_text("half: [")
    assert (written(import_crontab(TAB, tmp_path)), file.read_text()) == ([], "half: [")


@pytest.mark.parametrize(
    ("text", "lines"), [(f"{TAB}61 * * * * a\nexport A=1\n", [3, 4]), ("# empty\n", [None])]
)
def test_a_crontab_at_fault_writes_nothing(tmp_path, text, lines):
    with pytest.raises(ConfigurationError) as caught:
        import_crontab(text, tmp_path)
    assert [problem.line for problem in caught.value.problems] == lines
    assert list(tmp_path.iterdir()) == []


def test_a_folder_that_cannot_be_written_is_named(write):
    with pytest.raises(ConfigurationError, match="cannot be written"):
        import_crontab(TAB, write({"workflows": ""}))


def test_a_secret_stays_as_private_as_the_crontab_was(tmp_path):
    imported = import_crontab(f"API_TOKEN=correct-horse-battery\n{TAB}", tmp_path)
    assert written(imported)[0].stat().st_mode & 0o777 == 0o600
    assert "move the secret to .env" in imported.warnings[0].message


PIECES = [
    *"\\%'\"#:-?*&!|>[]{},@` \t\r\x1b\x85\xa0\u2028\ufeffé😀",
    "${A}",
    "{{ signal }}",
    ": ",
    "1",
]
TEXT = st.lists(st.sampled_from([*PIECES, "true", "null", "~", "1e3", "<<"]), max_size=6).map(
    "".join
)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(remark=TEXT, value=TEXT, command=TEXT)
def test_any_text_survives_the_way_through_yaml(remark, value, command):
    value = value.replace('"', "")
    text = f'A="{value}"\n#{remark}.\n@daily {command}x\n'
    translator = Translator(system=False, here=False)
    expected = [each.workflow for each in translator.translate(text, "tab")]
    with tempfile.TemporaryDirectory() as folder:
        if expected:
            import_crontab(text, folder)
        assert Deployment.open(folder).load(Workspace()).workflows == expected
