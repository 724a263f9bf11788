"""From nothing, or from a crontab, to a deployment that is checked and kept running."""

import plistlib
from pathlib import Path


def test_init_makes_a_deployment_that_checks_clean(rhythms):
    assert rhythms("init", "2027", "--tz", "europe/berlin").status == 0
    assert Path("2027/deployment.yaml").read_text() == 'name: "2027"\ntimezone: Europe/Berlin\n'
    assert Path("2027/rhythms").is_dir()
    assert rhythms("check", "2027", "--strict").status == 0
    assert rhythms("init", "2027").status == 1


def test_check_and_apply_name_every_error_and_change_nothing(rhythms, folder, write):
    write({"rhythms/a.yaml": "name: a\ncron: 0 22-2 * * *\n", "rhythms/b.yaml": "nam: b\n"})
    for command in ("check", "apply", "run"):
        result = rhythms(command)
        assert result.status == 2
        assert "rhythms/a.yaml:2: " in result.err
        assert "rhythms/b.yaml:1: " in result.err
    assert not (folder / ".rhythms").exists()


def test_a_warning_fails_only_a_strict_check(rhythms, folder, write):
    write({"rhythms/lonely.yaml": "name: lonely\nevery: 1h\n"})
    assert (rhythms("check").status, rhythms("check", "--strict").status) == (0, 2)
    assert len(rhythms("check", "--json").json["warnings"]) == 1


def test_check_finds_a_module_that_is_missing_and_imports_none(rhythms, folder, write):
    steps = "[{name: a, call: 'jobs:a'}, {name: b, call: 'json:dumps'}, {name: c, call: 'jobz:c'}]"
    write({"jobs.py": "1 / 0", "workflows/w.yaml": f"name: w\non: pulse\nsteps: {steps}"})
    [warning] = rhythms("check").err.splitlines()
    assert 'no module "jobz", so "w" will fail at its step "c"' in warning


def test_a_unit_that_leaves_out_a_crontab_says_so(rhythms, write):
    folder = write({"tab": "0 3 * * * backup\n"})
    rhythms("apply", "--crontab", "tab")
    assert f"add --crontab {folder}/tab" in rhythms("service").err
    assert "warning" not in rhythms("service", "--crontab", "./tab").err
    rhythms("import-crontab", "tab")
    rhythms("apply")
    assert "warning" not in rhythms("service").err
    assert "\nOOMPolicy=continue\n" in rhythms("service").out


def test_a_dry_run(rhythms, folder):
    assert "added rhythm pulse\n2 changes would be made." in rhythms("apply", "--dry-run").out
    assert not (folder / ".rhythms").exists()
    assert len(rhythms("apply", "--json").json) == 2
    assert rhythms("apply").out == "Nothing to change.\n"


def test_importing_a_crontab(rhythms, write):
    write({"tab": "0 3 * * * /usr/local/bin/backup.sh /home\n", "bad": "61 * * * * x\n"})
    refused = rhythms("import-crontab", "bad", "-d", "jobs")
    assert (refused.status, "bad:1: " in refused.err, Path("jobs").exists()) == (2, True, False)
    result = rhythms("import-crontab", "tab", "-d", "jobs", "--tz", "Asia/Tokyo")
    assert "written jobs/workflows/backup-home-2ae577.yaml" in result.words
    assert "or each will run twice" in result.out
    assert rhythms("check", "jobs", "--strict").status == 0
    again = rhythms("import-crontab", "tab", "-d", "jobs", "--tz", "Asia/Tokyo", "--json")
    assert [job["written"] for job in again.json["jobs"]] == [False]


def test_an_import_as_a_dry_run_writes_nothing(rhythms, write):
    write({"tab": "7 5 weekly.report report\n"})
    result = rhythms("import-anacrontab", "tab", "-d", "jobs", "--dry-run")
    assert "new jobs/workflows/weekly.report.yaml not compared at 07:35" in result.words
    assert (result.status, Path("jobs").exists()) == (0, False)


def test_an_import_that_leaves_a_job_out_writes_the_rest_and_fails(rhythms, write):
    timer, service = "[Timer]\nOnCalendar=daily\n", "[Service]\nExecStart=/bin/true\n"
    write({"a.timer": timer, "a.service": service, "b.timer": timer})
    result = rhythms("import-timer", "a.timer", "b.timer", "-d", "jobs")
    assert (result.status, "b.timer: is left out: there is no b.service" in result.err) == (1, True)
    assert "systemctl disable --now a.timer\n" in result.out
    assert rhythms("check", "jobs", "--strict").status == 0


def test_importing_from_apscheduler_says_that_it_reads_pickles(rhythms):
    result = rhythms("import-apscheduler", "sqlite:///typo.db")
    assert (result.status, "pickles" in result.err, "no such file" in result.err) == (2, True, True)


def test_schemas(rhythms):
    assert rhythms("schema", "workflow").json == rhythms("schema").json["workflow"]


def test_a_property_list(rhythms, folder):
    job = plistlib.loads(rhythms("service", "--launchd").out.encode())
    assert (job["ProgramArguments"][-2:], job["KeepAlive"]) == (["run", str(folder)], True)


def test_a_unit_keeps_a_path_whole_and_holds_no_password(rhythms):
    rhythms("init", '100% "$mine"')
    unit = rhythms("service", '100% "$mine"', "--systemd").out
    assert '/100%% \\"$$mine\\""\n' in unit
    url = f"postgresql://me:hunter22@/x?host={Path.cwd()}"
    secret = rhythms("service", '100% "$mine"', "--db", url)
    assert (secret.status, "hunter22" in secret.out + secret.err) == (2, False)


def test_simulate(rhythms, folder):
    span = "--from", "2027-01-01", "--until", "7d", "--down", "2027-01-02..2027-01-04T09:00"
    words = rhythms("simulate", *span, "--emit", "pulse@2027-01-06 12:00").words
    assert "catchup pulse for 2027-01-04 06:00 CET; 2 ticks missed; starts report" in words
    assert "2027-01-06 12:00 CET signal pulse starts report" in words
    assert rhythms("simulate", *span, "--json").json["summary"] == [
        {
            "rhythm": "pulse",
            "fires": 5,
            "catchups": 1,
            "missed": 2,
            "coalesced": 0,
            "starts": 5,
            "dropped": 0,
        }
    ]
    assert rhythms("simulate", "--down", "2027-01-02").status == 2
    assert not (folder / ".rhythms").exists()
