import os
import pwd
import time

import pytest

from rhythms.deployment.crontab import load_crontabs


@pytest.fixture
def crontab(write, workspace):
    def crontab(text, system=False):
        path = write({"tab": text}) / "tab"
        return load_crontabs([path], system=system, workspace=workspace)[0]

    return crontab


def messages(problems):
    return [(each.line, each.message) for each in problems]


def test_a_crontab_is_an_origin_whose_jobs_behave_as_crons(crontab, tmp_path):
    declared = crontab("# nightly\n0 3 * * * backup\n").declarations
    [rhythm], [receptor] = declared.rhythms, declared.receptors
    assert declared.origin == f"crontab:{tmp_path}/tab"
    assert declared.places == {rhythm.name: f"{tmp_path}/tab:2"}
    assert (rhythm.catchup, rhythm.schedule.timezone) == ("skip", "Europe/Lisbon")
    assert (receptor.patterns, receptor.overlap) == ((rhythm.name,), "allow")
    assert receptor.at_most_once


def test_a_folder_is_read_by_the_rules_of_cron_d(write, workspace):
    names = ["a-1", "b_2", "c.sh", "a-1~", "a-1.dpkg-old", ".placeholder", "inner/d"]
    files = {f"d/{name}": f"@daily job {name}" for name in names}
    folder = write(files | {"d/a-1": "ONLY=here\n@daily a"}) / "d"
    loaded = load_crontabs([folder], system=False, workspace=workspace)[0]
    steps = [workflow.steps[0] for workflow in loaded.workflows]
    assert [(step.run, step.env) for step in steps] == [("a", {"ONLY": "here"}), ("job b_2", None)]
    assert [each.file for each in loaded.warnings] == [f"{folder}/c.sh"]


def test_the_same_line_in_two_crontabs_is_two_jobs(write, workspace):
    folder = write({"a": "@daily job", "b": "@daily job"})
    paths = [folder / "a", folder / "b", folder / "a"]
    first, second = load_crontabs(paths, system=False, workspace=workspace)
    assert second.workflows[0].name == f"{first.workflows[0].name}-2"


def test_a_crontab_that_has_gone_retires_nothing(tmp_path, workspace):
    [loaded] = load_crontabs([tmp_path / "tab"], system=False, workspace=workspace)
    declared = loaded.declarations
    assert not declared.complete
    assert "cannot be read" in declared.problems[0].message


def test_a_job_never_runs_as_someone_else(crontab, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 54_321)
    loaded = crontab("@daily root id\n@daily echo hello\n", system=True)
    assert loaded.workflows == []
    as_root, no_user = (message for _, message in messages(loaded.declarations.problems))
    assert "run Rhythms as root" in as_root
    assert "drop --system" in no_user


def test_a_host_that_cannot_mail_says_so_at_once(crontab, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda *_, **__: None)
    loaded = crontab('MAILTO=""\n@daily a\nMAILTO=ops\n@daily b\n')
    [(line, message)] = messages(loaded.warnings)
    assert (line, len(loaded.workflows)) == (3, 2)
    assert "no sendmail" in message


def test_a_missing_shell_or_home_is_told_at_once(crontab):
    loaded = crontab("SHELL=/absent/sh\nHOME=/absent\n@daily a\n")
    assert [(line, text[:5]) for line, text in messages(loaded.warnings)] == [
        (1, "SHELL"),
        (2, "HOME:"),
    ]


def test_a_file_that_anyone_can_write_is_pointed_out(write, workspace):
    path = write({"tab": "@daily a"}) / "tab"
    path.chmod(0o666)
    [warning] = load_crontabs([path], system=False, workspace=workspace)[0].warnings
    assert "chmod o-w" in warning.message


def test_a_zone_with_no_name_is_not_guessed(crontab, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "XYZ-3:17")
        time.tzset()
        loaded = crontab("@daily a\nCRON_TZ=UTC\n@daily b\n")
    [(line, message)] = messages(loaded.declarations.problems)
    assert (line, len(loaded.workflows)) == (1, 1)
    assert "CRON_TZ" in message


def test_a_first_word_that_may_be_a_user_is_a_warning(crontab):
    loaded = crontab("@daily nobody echo hello\n")
    assert (len(loaded.workflows), loaded.declarations.problems) == (1, [])
    assert "add --system" in loaded.warnings[0].message


def test_a_dash_before_the_schedule_changes_neither_the_job_nor_its_name(crontab):
    me = pwd.getpwuid(os.geteuid()).pw_name
    text = f"0 3 * * * {me} backup\n@daily {me} -n sweep\n"
    dashed = crontab("-" + text.replace("\n@", "\n-@"), system=True).workflows
    assert [each.steps[0].run for each in dashed] == ["backup", "sweep"]
    assert dashed == crontab(text, system=True).workflows


def test_dash_n_is_no_command(crontab):
    [problem] = crontab("0 3 * * * -n\n").declarations.problems
    assert "has no command" in problem.message


def test_only_a_comment_may_be_in_another_encoding(tmp_path, workspace):
    tab = tmp_path / "tab"
    tab.write_bytes("# Jürgen\n  # café\n@daily backup\n".encode("latin-1"))
    assert len(load_crontabs([tab], system=False, workspace=workspace)[0].workflows) == 1
    tab.write_bytes("# Jürgen\n@daily backup café\n".encode("latin-1"))
    [problem] = load_crontabs([tab], system=False, workspace=workspace)[0].declarations.problems
    assert (problem.line, "not UTF-8" in problem.message) == (2, True)


def test_what_cron_reads_otherwise_than_it_looks_keeps_crons_meaning_with_a_warning(crontab):
    loaded = crontab(
        "PATH=/bin\nPATH=$PATH:/opt/tools\nA=pa$word\n*/90 * * * * a\n*/60 * * * * b\n"
    )
    [(first, path), (second, step)] = messages(loaded.warnings)
    assert (first, "$PATH stays as those characters" in path) == (2, True)
    assert (second, "*/90 is only its first minute" in step) == (4, True)
    assert loaded.workflows[0].steps[0].env["PATH"] == "$PATH:/opt/tools"
    assert loaded.declarations.rhythms[0].schedule.count_micros(0, 86_400_000_000) == 24
