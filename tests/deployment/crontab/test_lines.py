import pytest

from rhythms.deployment.crontab.lines import parse


def job(text):
    crontab = parse(text, "tab", system=False)
    assert crontab.problems == []
    [only] = crontab.jobs
    return only


# Each right side is what Debian's cron 3.0pl1-162 handed to the shell.
@pytest.mark.parametrize(
    ("written", "command", "stdin"),
    [
        ("a\\%b \\! \\\\ \\\\\\% end", "a%b \\! \\ \\% end", ""),
        ("a\\\\%in", "a\\", "in\n"),
        ("a%alpha%beta", "a", "alpha\nbeta\n"),
        ("a%alpha%beta%", "a", "alpha\nbeta\n"),
        ("a%", "a", ""),
        ("a %a\\%b \\x \\\\ \\\\% z", "a ", "a%b \\x \\\\ \\% z\n"),
        ("a trailing   ", "a trailing   ", ""),
        ("a \"${X:-y}\" {{ z }} '%%' ", 'a "${X:-y}" {{ z }} \'', "\n' \n"),
    ],
)
def test_percent_signs_and_backslashes_are_read_as_cron_reads_them(written, command, stdin):
    found = job(f"* * * * * {written}")
    assert (found.command, found.stdin) == (command, stdin)


@pytest.mark.parametrize(
    ("line", "name", "value"),
    [
        ("A = spaced value   ", "A", "spaced value"),
        ('A="  padded  "', "A", "  padded  "),
        ("A=$HOME/bin:~/x", "A", "$HOME/bin:~/x"),
        ('A=a"b"c', "A", 'a"b"c'),
        ("A=a=b", "A", "a=b"),
        ('A="it\'s"', "A", "it's"),
        ("A=", "A", ""),
        ('"K L"=quoted name', "K L", "quoted name"),
    ],
)
def test_a_variable_is_taken_literally(line, name, value):
    assert job(f"{line}\n@daily true").variables == {name: value}


@pytest.mark.parametrize("command", ["7z a x", "X=1 env", "monitor", "./0", "tr -d '\r'"])
def test_a_command_is_not_mistaken_for_a_field(command):
    assert job(f"0 5 * * mon {command}").command == command


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('A="a" # why', "matching quote"),
        ("A='a\"", "matching quote"),
        ("0 0 5 * * MON echo", "more than five"),
        ("0\xa05 * * * * echo", "no-break space"),
        ("@dayly echo", 'did you mean "@daily"?'),
        ("@reboot", "no command"),
        ("@daily %input", "no command"),
        ("@daily echo \0", "NUL"),
        ("@daily echo \\", "ends in a backslash"),
        ("back up the database", "begin a comment with #"),
    ],
)
def test_a_bad_line_is_named_and_stops_no_other(line, words):
    crontab = parse(f"@daily a\n{line}\n@daily b\n", "tab", system=False)
    [problem] = crontab.problems
    assert (problem.line, len(crontab.jobs)) == (2, 2)
    assert words in problem.message


@pytest.mark.parametrize(
    "line", ["CRON_TZ=Europe/Berln", 'CRON_TZ="Asia/Tokyo', "export CRON_TZ=Asia/Tokyo"]
)
def test_no_job_runs_in_a_zone_that_was_not_meant_for_it(line):
    crontab = parse(f"@daily a\n{line}\n@daily b\nCRON_TZ=\n@daily c", "tab", system=False)
    assert [(each.command, each.timezone) for each in crontab.jobs] == [("a", None), ("c", None)]
    assert "the jobs below it do not run" in crontab.problems[0].message


@pytest.mark.parametrize(
    "lines",
    [
        "0 3 * * * find /srv -delete \\\n    -name '*.tmp'",
        "0 3 * * * find /srv -delete \\ \n-mtime +7 \\\n-name '*.tmp'",
        "0 3 * * * cd /srv && \\\n    DEST=/mnt ./backup",
        "0 3 * * * mail ops%Dear all, \\\\\n    goodbye",
        "HOSTS=one,\\\n    two",
    ],
)
def test_no_half_of_a_continued_line_is_taken(lines):
    crontab = parse(f"# a comment \\\n@daily a\n{lines}\n@daily b", "tab", system=False)
    assert [(each.command, each.variables) for each in crontab.jobs] == [("a", {}), ("b", {})]
    [problem] = crontab.problems
    assert (problem.line, "cannot be continued" in problem.message) == (3, True)


@pytest.mark.parametrize("line", ['CACHE="/tmp/c" # why', "export CACHE=/tmp/c", "CACHE=/\\\nc"])
def test_no_job_runs_without_a_variable_that_it_names(line):
    text = f"{line}\n@daily a $CACHE/*\n@daily b ${{CACHE}}\n@daily c\nCACHE=/x\n@daily d $CACHE"
    crontab = parse(text, "tab", system=False)
    assert [each.command for each in crontab.jobs] == ["c", "d $CACHE"]
    assert "the jobs that name it do not run" in crontab.problems[0].message


def test_variables_past_the_limit_are_refused():
    crontab = parse("".join(f"V{n}=1\n" for n in range(1_001)), "tab", system=False)
    assert [problem.line for problem in crontab.problems] == [1_001]
