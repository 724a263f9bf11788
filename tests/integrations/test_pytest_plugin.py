import subprocess
import sys


def run_pytest(folder):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:hypothesispytest"]
    command += ["-p", "no:schemathesis", "-p", "no:anyio"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def test_the_example_passes_where_rhythms_is_installed(example):
    result = run_pytest(example("pytest"))
    assert "1 passed" in result.stdout, result.stdout


def test_loading_the_plugin_imports_nothing_else():
    program = (
        "import sys, pytest; before = set(sys.modules)\n"
        "import rhythms.integrations.pytest_plugin\n"
        "print(*sorted(set(sys.modules) - before))"
    )
    added = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert added == ["rhythms", "rhythms.integrations", "rhythms.integrations.pytest_plugin"]


def test_an_engine_imports_no_integration_and_no_host():
    program = (
        "import sys, rhythms; engine = rhythms.Engine(':memory:'); engine.run_until_idle()\n"
        "engine.aio; print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert not loaded & {"rhythms.integrations", "django", "celery", "mcp", "pytest", "sqlalchemy"}
