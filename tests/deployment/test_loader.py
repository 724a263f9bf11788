import shutil

import pytest

from rhythms.deployment import Deployment
from rhythms.model.rhythm import Rhythm
from rhythms.schedule import Period

PULSE = """\
name: café.pulse
period: daily
phase: 18:30
timezone: Europe/Berlin
emits:
  payload:
    note: |
      größe
      掃除
"""
CLEAN = Rhythm(
    "café.pulse", Period("daily", "18:30", "Europe/Berlin"), None, {"note": "größe\n掃除\n"}
)
BRIEF = "name: brief\non: café.pulse\nsteps:\n  - name: say\n    run: echo hello\n"
NIGHTLY = "name: nightly\nschedule: {cron: 0 3 * * *}\nsteps:\n  - name: say\n    run: echo night\n"


def template(name):
    return f"name: {name}\nevery: 1m\n"


def names(loaded):
    return [rhythm.name for rhythm in loaded.declarations.rhythms]


def problems(loaded):
    return [str(problem) for problem in loaded.declarations.problems]


def test_a_folder_declares_its_templates_and_workflows(load):
    loaded = load(
        {"rhythms/pulse.yaml": PULSE, "workflows/a.yml": BRIEF, "workflows/b.YAML": NIGHTLY}
    )
    declared = loaded.declarations
    assert (declared.origin, declared.complete, problems(loaded)) == ("folder", True, [])
    assert declared.rhythms == [CLEAN, loaded.workflows[1].rhythm()]
    assert [receptor.name for receptor in declared.receptors] == ["brief", "nightly"]
    assert list(declared.places.values()) == ["rhythms/pulse.yaml:2", "workflows/b.YAML:2"]


def test_without_templates_there_are_receptors_and_no_rhythms(load):
    loaded = load({"rhythms/a.yaml": "broken: [", "workflows/b.yaml": NIGHTLY}, templates=False)
    assert (names(loaded), problems(loaded)) == ([], [])
    assert [receptor.name for receptor in loaded.declarations.receptors] == ["nightly"]


@pytest.mark.parametrize(
    "saved",
    [
        PULSE.encode("utf-8-sig"),
        PULSE.encode("utf-16"),
        PULSE.encode("utf-16-be"),
        PULSE.replace("\n", "\r\n"),
        PULSE.replace("\n", "\r"),
        PULSE.replace("daily", "Daily").replace("Europe/Berlin", "EUROPE/berlin"),
        f"%YAML 1.1\n---\n{PULSE}...\n",
    ],
)
def test_a_template_as_people_save_it_reads_as_the_clean_one(load, saved):
    assert load({"rhythms/pulse.yaml": saved}).declarations.rhythms == [CLEAN]


def test_a_legacy_encoding_is_named(load):
    loaded = load({"rhythms/a.yaml": "every: 1m\nname: café\n".encode("cp1252")})
    assert problems(loaded) == [
        "rhythms/a.yaml:2: this line is not UTF-8 text; save the file as UTF-8"
    ]


def test_the_deployments_zone_reads_an_instant_with_no_offset(load):
    at = "at: 2027-03-01 09:00"
    loaded = load(
        {
            "deployment.yaml": "timezone: Asia/Tokyo",
            "rhythms/a.yaml": f"name: a\n{at}",
            "workflows/b.yaml": NIGHTLY.replace("cron: 0 3 * * *", at),
        }
    )
    instants = [rhythm.schedule.instant.isoformat() for rhythm in loaded.declarations.rhythms]
    assert instants == ["2027-03-01T00:00:00+00:00"] * 2


def test_broken_files_are_all_reported_and_stop_no_other(load):
    loaded = load(
        {
            "rhythms/a.yaml": "name: a\ncron: 0 22-2 * * *\ntimezone: Europe/Berln\n",
            "rhythms/b.yaml": template("b"),
            "rhythms/c.yaml": f"{template('c')}---\n{template('d')}emits:\n  signl: x\n",
            "workflows/a.yaml": f"{BRIEF}    timout: 5m\n",
            "workflows/b.yaml": NIGHTLY.replace("0 3", "0 25"),
        }
    )
    found = problems(loaded)
    assert [each.split(": ")[0] for each in found] == [
        *("rhythms/a.yaml:2", "rhythms/a.yaml:3", "rhythms/c.yaml:7"),
        *("workflows/a.yaml:6", "workflows/b.yaml:2"),
    ]
    assert "22-23,0-2" in found[0]
    assert 'did you mean "timeout"?' in found[3]
    assert (names(loaded), loaded.workflows) == (["b"], [])


def test_a_name_declared_twice_is_taken_from_neither_place(load):
    loaded = load(
        {
            "rhythms/a.yaml": f"{template('a')}---\n{template('b')}",
            "rhythms/z.yaml": template("a"),
            "workflows/brief copy.yaml": BRIEF,
            "workflows/brief.yaml": BRIEF,
        }
    )
    assert (names(loaded), loaded.declarations.receptors) == (["b"], [])
    rhythm, workflow = problems(loaded)
    assert rhythm.startswith('rhythms/z.yaml:1: name: a rhythm called "a" is also declared at rhy')
    assert "workflows/brief copy.yaml:1" in workflow


def test_what_editors_leave_behind_is_passed_over(load, tmp_path):
    litter = ["a.yaml~", ".a.yaml.swp", "#a.yaml#", "._a.yaml", "~$a.yaml", "a.yaml.bak", "4913"]
    files = {f"rhythms/{name}": b"\x00\xff" for name in [*litter, "README.md", "..data/a.yaml"]}
    (tmp_path / "rhythms").mkdir()
    (tmp_path / "rhythms/.#a.yaml").symlink_to("someone@host.1234")
    loaded = load(files | {"rhythms/a.yaml": template("a"), "rhythms/empty.yaml": ""})
    assert (names(loaded), problems(loaded), loaded.warnings) == (["a"], [], [])


@pytest.mark.parametrize(
    ("file", "words"),
    [
        ("rhythms/a.yaml.txt", "rhythms/a.yaml.txt: is not read under this name; rename it to a.y"),
        ("rhythms/a.ymal", "rename it to a.yaml"),
        ("rythms/a.yaml", "rythms: this folder is not read; rename it to rhythms"),
        ("rhythm/a.yaml", "rename it to rhythms"),
        ("workflow/a.yaml", "rename it to workflows"),
        ("rhythms.yaml", "move it into a folder called rhythms"),
        ("rhythms/a.yaml/b", "is not a file"),
    ],
)
def test_a_near_miss_is_not_passed_over(load, file, words):
    [found] = problems(load({file: template("a")}))
    assert words in found


def test_a_folder_within_is_a_warning(load):
    loaded = load({"rhythms/team/a.yaml": template("a")})
    assert (problems(loaded), [each.file for each in loaded.warnings]) == ([], ["rhythms/team"])


def test_a_file_past_the_limit_is_refused_unread(load):
    [found] = problems(load({"rhythms/a.yaml": b"#" * (10 * 2**20 + 1)}))
    assert "10 MiB" in found


def test_a_subfolder_that_cannot_be_listed_retires_nothing(load, tmp_path):
    (tmp_path / "rhythms").symlink_to("unmounted")
    loaded = load({})
    assert not loaded.declarations.complete
    assert problems(loaded)[0].startswith("rhythms: cannot be read")


def test_a_folder_that_has_gone_retires_nothing(write, workspace):
    deployment = Deployment.open(write({"rhythms/a.yaml": template("a")}))
    shutil.rmtree(deployment.folder)
    assert not deployment.load(workspace).declarations.complete


@pytest.mark.parametrize(
    ("change", "matters"),
    [
        ({"rhythms/a.yaml": template("b")}, True),
        ({"rhythms/b.yaml": ""}, True),
        ({"rhythms/b.yam": ""}, True),
        ({"workflows/a.yaml": NIGHTLY}, True),
        ({"deployment.yaml": "timezone: Asia/Tokyo"}, True),
        ({"rhythms/a.yaml": template("a")}, False),
        ({"rhythms/a.yaml~": "", ".env": "A=1", "script.py": ""}, False),
    ],
)
def test_the_fingerprint_follows_what_decides_the_templates(write, change, matters):
    deployment = Deployment.open(write({"rhythms/a.yaml": template("a")}))
    before = deployment.fingerprint()
    write(change)
    assert (deployment.fingerprint() != before) is matters


def test_the_fingerprint_moves_with_the_folder(write, tmp_path):
    write({"a/rhythms/x.yaml": template("x"), "b/rhythms/x.yaml": template("x")})
    assert len({Deployment.open(tmp_path / name).fingerprint() for name in "ab"}) == 1
