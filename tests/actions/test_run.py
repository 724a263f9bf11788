import email
import email.policy
import json
import os
import shutil
import sysconfig

import pytest

from rhythms.model.limits import CUT_MARK, OUTPUT_BYTES

AWKWARD = "a b; touch oops $(touch oops) `touch oops` '\" *"


def variables(step):
    return dict(line.split("=", 1) for line in step.output.splitlines() if "=" in line)


def test_a_command_runs_in_the_folder_with_its_signal_as_json(bench, clock):
    place, signal = bench.do(run="pwd -P; cat", payload={"user": "Zoë"}).output.split("\n")
    assert place == str(bench.folder.resolve())
    assert json.loads(signal)["payload"] == {"user": "Zoë"}
    assert json.loads(signal)["intended_at"] == clock.now().isoformat()


def test_a_command_is_told_of_its_signal_and_its_deployment(bench, clock, monkeypatch):
    monkeypatch.setenv("RHYTHMS_DB", "sqlite:///overruled.db")
    bench.variables.update(RHYTHMS_DB="sqlite:///chosen.db", FROM_DOTENV="yes")
    run = bench.start({"name": "show", "run": "env"})
    assert (
        variables(run.steps["show"]).items()
        >= {
            "RHYTHMS_SIGNAL_ID": run.signal_id,
            "RHYTHMS_SIGNAL_NAME": "go",
            "RHYTHMS_SIGNAL_DEPTH": "0",
            "RHYTHMS_SIGNAL_CAUSE": "emit",
            "RHYTHMS_INTENDED_AT": clock.now().isoformat(),
            "RHYTHMS_WAS_CATCHUP": "false",
            "RHYTHMS_RHYTHM": "",
            "RHYTHMS_DB": "sqlite:///chosen.db",
            "FROM_DOTENV": "yes",
        }.items()
    )


def test_the_running_pythons_scripts_are_on_the_path(bench, monkeypatch):
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    assert bench.do(run="echo $PATH").output == f"{sysconfig.get_path('scripts')}:/usr/bin:/bin"


def test_a_string_goes_to_the_shell_untouched(bench):
    step = bench.do(run="X=1; echo ${X} '${X}' '{{ .Names }}' ${UNSET_HERE}")
    assert step.output == "1 ${X} {{ .Names }}"


@pytest.mark.parametrize(
    "keys",
    [
        {"run": ["printf", "%s", "{{ signal.payload.text }}"]},
        {"run": ["sh", "-c", 'printf %s "$1"', "sh", "{{ signal.payload.text }}"]},
        {"run": 'printf %s "$TEXT"', "env": {"TEXT": "{{ signal.payload.text }}"}},
        {"run": "cat", "stdin": "{{ signal.payload.text }}"},
    ],
)
def test_data_never_becomes_shell_syntax(bench, keys):
    assert bench.do(**keys, payload={"text": AWKWARD}).output == AWKWARD
    assert not (bench.folder / "oops").exists()


def test_a_failure_has_the_status_the_last_lines_and_no_retry(bench):
    step = bench.do(run="echo half; echo first >&2; echo disk full >&2; exit 3")
    assert (step.state, step.error) == ("failed", "exited with status 3: first | disk full")
    assert (step.output, step.stderr) == ("half", "first\ndisk full")


def test_a_failure_quotes_an_exception_and_not_its_frames(bench):
    step = bench.do(run=["python3", "-c", "1 / 0"])
    assert step.error == "exited with status 1: ZeroDivisionError: division by zero"


@pytest.mark.parametrize(
    ("words", "data", "output"),
    [
        (["{{ signal.payload.x }}"], "--delete", None),
        (["{{ signal.payload.x }}.txt"], "-rf", None),
        (["{{ '' }}{{ signal.payload.x }}"], "--", None),
        (["--", "{{ signal.payload.x }}"], "--delete", "-- --delete"),
        (["--name={{ signal.payload.x }}"], "-a", "--name=-a"),
        (["{% if signal.payload.x %}--force{% endif %}"], True, "--force"),
        (["{{ signal.payload.x }}"], -5, "-5"),
        (["{{ signal.payload.x }}"], "- milk", "- milk"),
    ],
)
def test_data_never_becomes_an_option(bench, words, data, output):
    step = bench.do(run=["echo", *words], payload={"x": data})
    assert step.output == (output or "")
    assert ("would be read as an option" in str(step.error)) == (output is None)


def test_a_steps_timeout_ends_its_command(bench):
    assert bench.do(run="sleep 600 & wait", timeout=0.1).error == "timed out after 100ms"


def test_literal_keys_are_only_text(bench):
    (bench.folder / "${A} {{").mkdir()
    step = bench.do(
        run='echo "$A"; cat; basename "$PWD"',
        literal=True,
        env={"A": "${HOME} {{ x"},
        stdin="{% ${B}\n",
        cwd="${A} {{",
    )
    assert step.output == "${HOME} {{ x\n{% ${B}\n${A} {{"


def test_a_clean_environment_is_crons(bench, monkeypatch):
    monkeypatch.setenv("OF_THE_ENGINE", "1")
    bench.variables.update(FROM_DOTENV="1", RHYTHMS_NAME="home")
    seen = variables(bench.do(run=["env"], clean_env=True, env={"STAGE": 2}))
    own = {name for name in seen if not name.startswith("RHYTHMS_")}
    assert own == {"HOME", "LOGNAME", "USER", "SHELL", "PATH", "STAGE"}
    assert seen["PATH"].startswith("/usr/bin:/bin")
    assert (seen["RHYTHMS_NAME"], seen["STAGE"]) == ("home", "2")


def test_a_tilde_is_the_commands_home(bench):
    assert bench.do(run="pwd", cwd="~", env={"HOME": "/usr"}).output == "/usr"


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_another_shell_can_run_the_string(bench):
    assert bench.do(run="a=(x y); echo ${#a[@]}", shell="bash").output == "2"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change user")
def test_another_user_gets_none_of_the_engines_rights_or_variables(bench):
    bench.variables.update(RHYTHMS_DB="postgresql://u:p@db/x", FROM_DOTENV="1")
    step = bench.do(run='id -un; id -G; echo "$RHYTHMS_DB$FROM_DOTENV."', user="nobody", cwd="/")
    name, groups, leaked = step.output.split("\n")
    assert (name, leaked) == ("nobody", ".")
    assert "0" not in groups.split()


def test_an_unknown_user_fails_at_once(bench):
    step = bench.do(run="true", user="nobody-at-all", retries=3)
    assert (step.state, step.error) == (
        "failed",
        'this host has no user "nobody-at-all"; change user',
    )


def test_secrets_that_a_command_prints_never_reach_the_database(bench):
    bench.variables.update(API_TOKEN="tok-4f9a8b7c6d", PLAIN="resolved-by-name")
    step = bench.do(run='echo "$API_TOKEN $P"; echo "$API_TOKEN" >&2; false', env={"P": "${PLAIN}"})
    assert (step.output, step.stderr) == ("[redacted] [redacted]", "[redacted]")
    assert b"tok-4f9a8b7c6d" not in bench.stored()
    assert b"resolved-by-name" not in bench.stored()


@pytest.mark.parametrize("redirection", ["", ">&2"])
def test_long_output_loses_its_middle_with_no_half_secret(bench, redirection):
    bench.variables["API_TOKEN"] = "QZ" * 20
    step = bench.do(run=f"(echo first; yes $API_TOKEN | head -n 50000; echo last) {redirection}")
    kept = step.output or step.stderr
    assert (kept[:5], kept.count(CUT_MARK), kept[-4:]) == ("first", 1, "last")
    assert not {"Q", "Z"} & set(kept)


@pytest.mark.parametrize("flood", ["yes copied a file", "tr '\\0' x < /dev/zero"])
def test_an_error_quotes_the_real_end_of_long_output(bench, flood):
    step = bench.do(run=f"{flood} | head -c 5000000; echo FATAL: repository locked; exit 1")
    assert step.error.endswith("FATAL: repository locked")
    assert step.output.endswith("FATAL: repository locked")
    assert len(step.output) <= OUTPUT_BYTES


def test_an_earlier_warning_does_not_hide_a_fatal_line_on_stdout(bench):
    step = bench.do(
        run="echo old config >&2; yes fine | head -n 1000000; echo FATAL: repository locked; exit 1"
    )
    assert step.error == "exited with status 1: old config | fine | fine | FATAL: repository locked"


@pytest.fixture
def sendmail(bench, monkeypatch):
    program = bench.folder / "sendmail"
    program.write_text(f'#!/bin/sh\ncat > "{bench.folder}/mail"\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{bench.folder}:{os.environ['PATH']}")
    return program


def test_output_is_mailed(bench, sendmail):
    bench.variables["API_TOKEN"] = "not-for-the-mail"
    line = "echo Grüße $API_TOKEN; echo trouble >&2; exit 2"
    bench.do(run=line, mailto="ops@example.org, root", env={"MAILFROM": "cron@example.org"})
    mail = email.message_from_bytes(
        (bench.folder / "mail").read_bytes(), policy=email.policy.default
    )
    assert (mail["To"], mail["From"]) == ("ops@example.org, root", "cron@example.org")
    assert mail["Subject"].endswith("job: exited with status 2")
    assert mail.get_content() == "Grüße [redacted]\ntrouble\n"


def test_silence_is_not_mailed(bench, sendmail):
    assert bench.do(run="true", mailto="root").state == "succeeded"
    assert not (bench.folder / "mail").exists()


def test_mail_that_cannot_be_sent_is_reported_and_fails_nothing(bench, sendmail):
    sendmail.write_text("#!/bin/sh\necho queue is full >&2; exit 75\n")
    step = bench.do(run="echo done", mailto="root")
    assert (step.state, step.output) == ("succeeded", "done")
    assert "not mailed: sendmail exited with status 75 queue is full" in step.stderr


@pytest.mark.parametrize(
    ("printed", "stdin", "received"),
    [
        (r"a\nb\n", "{{ steps.list.output }}", b"a\nb\n"),
        (r"a\r\n\r\n", "{{ steps['list'].output }}", b"a\r\n\r\n"),
        (r"\n", "{{ steps.list.output }}", b"\n"),
        (r"a\nb", "{{ steps.list.output }}", b"a\nb"),
        (r"a\nb\n", "{{ steps.list.output }}\n", b"a\nb\n"),
        (r"a\nb\n", "{{ steps.list.output | trim }}", b"a\nb"),
    ],
)
def test_stdin_that_is_one_output_gets_its_line_end_back(bench, printed, stdin, received):
    bench.start(
        {"name": "list", "run": ["printf", printed]},
        {"name": "wait", "sleep": "1m"},
        {"name": "read", "run": "cat > received", "stdin": stdin},
    )
    bench.wait("1m")
    assert (bench.folder / "received").read_bytes() == received


def test_an_alert_reads_every_line_of_the_failed_output(bench):
    read = {"run": 'while read l; do echo "<$l>"; done', "stdin": "{{ failure.output }}"}
    run = bench.start({"name": "a", "run": "seq 2; false"}, on_failure=[{"name": "b", **read}])
    assert run.steps["b"].output == "<1>\n<2>"
