import subprocess
import sys

import pytest

from rhythms.deployment import Deployment
from rhythms.model.errors import ConfigurationError
from rhythms.model.retention import UNSTATED
from rhythms.model.secrets import redact


def problems(folder):
    with pytest.raises(ConfigurationError) as caught:
        Deployment.open(folder)
    return [str(problem) for problem in caught.value.problems]


def test_a_bare_folder_has_the_defaults(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    deployment = Deployment.open(".")
    assert deployment == Deployment(tmp_path, None, "UTC", None, UNSTATED, {})
    assert deployment.default_database == tmp_path / ".rhythms/state.db"
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("file", ["deployment.yaml", "deployment.yml"])
def test_the_settings_are_read(write, file):
    text = "name: obadiah\ntimezone: europe/berlin\nretention: Forever\n"
    found = Deployment.open(write({file: text}))
    assert (found.name, found.timezone, found.retention) == ("obadiah", "Europe/Berlin", None)


@pytest.mark.parametrize(
    ("stated", "meant"),
    [
        ("data/a.db", "{}/data/a.db"),
        ("sqlite:///a.db", "sqlite:///{}/a.db"),
        ("sqlite+pysqlite:///a.db?timeout=5", "sqlite+pysqlite:///{}/a.db?timeout=5"),
        ("sqlite:////var/a.db", "sqlite:////var/a.db"),
        ("sqlite:///:memory:", "sqlite:///:memory:"),
        (":memory:", ":memory:"),
        ("postgresql://db/app", "postgresql://db/app"),
    ],
)
def test_a_relative_database_lies_in_the_folder(write, stated, meant):
    folder = write({"deployment.yaml": f'database: "{stated}"'})
    assert Deployment.open(folder).database == meant.format(folder)


def test_the_environment_wins_over_dot_env(write, monkeypatch):
    folder = write({"deployment.yaml": "database: postgresql://${AT}/${DB}", ".env": "AT=a\nDB=b"})
    monkeypatch.setenv("DB", "c")
    assert Deployment.open(folder).database == "postgresql://a/c"


def test_the_environment_wins_within_dot_env_too(write, monkeypatch):
    folder = write({".env": "DB_AT=laptop\nDB_URL=postgresql://${DB_AT}/app${ABSENT:-}"})
    assert Deployment.open(folder).variables["DB_URL"] == "postgresql://laptop/app"
    monkeypatch.setenv("DB_AT", "db")
    assert Deployment.open(folder).variables["DB_URL"] == "postgresql://db/app"


def test_an_unset_variable_within_dot_env_is_not_read_as_empty(write, monkeypatch):
    folder = write({".env": "A=1\n\nCACHE_AT=${ABSENT}/cache"})
    [problem] = problems(folder)
    assert problem.startswith(".env:3: CACHE_AT uses a ${NAME} that is not set")
    monkeypatch.setenv("CACHE_AT", "/var/cache")
    assert Deployment.open(folder).variables["A"] == "1"


def test_an_override_spares_the_variable_that_the_file_would_need(write, monkeypatch):
    folder = write({"deployment.yaml": "name: a\ndatabase: ${ABSENT_URL}\n"})
    assert problems(folder) == [
        "deployment.yaml:2: database: ABSENT_URL is not set; set it in the environment or in .env"
    ]
    assert Deployment.open(folder, database=":memory:").database == ":memory:"
    monkeypatch.setenv("RHYTHMS_DB", "postgresql://db/app")
    monkeypatch.setenv("RHYTHMS_NAME", "staging")
    deployment = Deployment.open(folder)
    assert (deployment.name, deployment.database) == ("staging", "postgresql://db/app")


def test_a_path_counts_from_where_it_was_written(write, monkeypatch):
    folder = write({".env": "RHYTHMS_DB=a.db", "elsewhere/x": ""})
    monkeypatch.chdir(folder / "elsewhere")
    assert Deployment.open(folder).database == f"{folder}/a.db"
    monkeypatch.setenv("RHYTHMS_DB", "b.db")
    assert Deployment.open(folder).database == f"{folder}/elsewhere/b.db"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_dot_env_as_windows_saves_it(write, encoding):
    text = 'WHO=Zoë\r\n# a note\r\nexport GREETING="hi ${WHO}"\r\n'
    variables = Deployment.open(write({".env": text.encode(encoding)})).variables
    assert variables == {"WHO": "Zoë", "GREETING": "hi Zoë"}


def test_secrets_are_hidden_once_the_folder_is_open(write):
    deployment = Deployment.open(write({".env": "API_TOKEN=a-long-unusual-value"}))
    assert redact("sent a-long-unusual-value") == "sent [redacted]"
    assert "unusual" not in repr(deployment)


def test_a_virtual_environment_called_dot_env_is_not_read(write):
    assert Deployment.open(write({".env/pyvenv.cfg": ""})).variables == {}


def test_all_problems_come_at_once(write):
    text = "name: ${STAGE}\ntimezone: Europe/Berln\nretention: 30\ndatabse: a.db\n"
    found = problems(write({"deployment.yaml": text, ".env": "A=1\n\nTOKEN: hunter2\n"}))
    assert [each.split(": ")[0] for each in found] == [
        ".env:3",
        *(f"deployment.yaml:{line}" for line in (1, 2, 3, 4)),
    ]
    assert "needs a unit" in found[3]
    assert 'did you mean "database"?' in found[4]
    assert "hunter2" not in found[0]


@pytest.mark.parametrize("name", ["deployments.yaml", "deploymnet.yml", "deployment.yaml.txt"])
def test_settings_under_a_near_name_are_not_passed_over(write, name):
    [found] = problems(write({name: "timezone: Europe/Berlin"}))
    assert found.startswith(f"{name}: is not read under this name; rename it to deployment.yaml")


def test_other_files_of_settings_are_left_alone(write):
    names = ["deploy.yaml", "deployment.prod.yaml", "deployment.yaml.example", "deployment.md"]
    assert Deployment.open(write(dict.fromkeys(names, "name: a"))).name is None


def test_a_missing_folder_is_refused(tmp_path):
    assert "is not a folder" in problems(tmp_path / "absent")[0]


@pytest.mark.parametrize(
    ("file", "verdict"),
    [
        ("deployment.yaml", True),
        ("workflows/a.yml", True),
        (".rhythms/state.db", True),
        ("rhythms/__init__.py", False),
        (".env", False),
    ],
)
def test_what_marks_a_deployment(write, file, verdict):
    assert Deployment.is_deployment(write({file: ""})) is verdict


def test_only_the_libraries_that_the_files_need_are_imported(write):
    script = """if True:
        import sys
        from rhythms.deployment import Deployment
        def heavy():
            return sorted({"ruamel", "dotenv", "pydantic", "sqlalchemy"} & set(sys.modules))
        deployment = Deployment.open(sys.argv[1])
        print(heavy(), len(deployment.load(None).declarations.rhythms), heavy())
    """
    folder = write({"rhythms/a.yaml": "name: a\nevery: 1m"})
    printed = subprocess.check_output([sys.executable, "-c", script, folder], text=True)
    assert printed == "[] 1 ['ruamel']\n"
