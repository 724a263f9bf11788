import pytest

from rhythms.deployment.documents import parse


def keys(text):
    documents, problems = parse(text, "a.yaml")
    assert problems == []
    return [document.keys for document in documents]


def problem(text):
    [found] = parse(text, "a.yaml")[1]
    return found


@pytest.mark.parametrize(
    "typed",
    ["18:30", "6:00", ":15", "2027-03-01", "2027-03-01T09:00:00Z", "0644", "no", "on", "12e45678"],
)
def test_times_dates_and_codes_stay_as_they_were_typed(typed):
    assert keys(f"a: {typed}") == [{"a": typed}]


def test_numbers_truths_and_nothing_are_read_unless_quoted():
    text = "a: [15, -0.5, 1e3, true, False, null, ~, '15', !!str 15]\nb:\n200: x"
    values = [15, -0.5, 1000.0, True, False, None, None, "15", "15"]
    assert keys(text) == [{"a": values, "b": None, "200": "x"}]


def test_a_file_holds_one_declaration_a_list_or_several_documents():
    assert keys("a: 1\n---\n- a: 2\n- a: 3\n---\n") == [{"a": 1}, {"a": 2}, {"a": 3}]


@pytest.mark.parametrize("text", ["", "\n\n", "# nothing yet\n", "---\n", "[]"])
def test_an_empty_file_declares_nothing(text):
    assert keys(text) == []


def test_a_merged_key_yields_to_the_mappings_own_and_keeps_its_line():
    documents, _ = parse("- &usual\n  a: 1\n  b: 2\n- b: 3\n  <<: *usual\n", "a.yaml")
    assert documents[1].keys == {"a": 1, "b": 3}
    assert [documents[1].line_of([key]) for key in "ab"] == [2, 4]


def test_a_missing_key_is_blamed_on_the_nearest_one_above_it():
    [document], _ = parse("name: a\nsteps:\n  - name: b\n  - name: c\n    run: d\n", "a.yaml")
    assert document.line_of(["steps", 1, "run"]) == 5
    assert document.line_of(["steps", "1", "absent"]) == 4
    assert document.line_of(["absent"]) == 1


@pytest.mark.parametrize(
    "line",
    [
        "cron: */5 * * * *",
        "cron: * * * * *",
        "cron: @daily",
        "on: *",
        "on: *.due",
        "content: {{ x }}",
        "content: {{ x }} is done",
        "content: {{ x | join(', ') }}",
        "content: {% if x %}y{% endif %}",
        "content: Today: rain",
        "content: **Today**",
        "run: ! test -f x",
        "run: [ -f x ] && echo y",
        'run: "$HOME/job" --now',
        "run: `which job`",
        "webhook: !secret hook",
        "a: !!python/object/apply:os.system [x]",
    ],
)
def test_a_value_that_yaml_reads_as_syntax_says_to_quote_it(line):
    found = problem(f"name: a\n{line}\nlast: b\n")
    assert (found.line, "in quotes" in found.message) == (2, True)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("a: 1\nb: 2\na: 3\n", 3, "already set on line 1"),
        ("a:\n\tb: 1\n", 2, "tab"),
        ("a: 1\nb:\t2\n", 2, "tab"),
        ("a:\n\xa0\xa0b: 1\n", 2, "no-break space"),
        ("name:a\ncron: b\n", 1, 'space after "name:"'),
        ("name: a\ncron:b\nc: d\n", 2, 'space after "cron:"'),
        ("name:\xa0a\ncron: b\n", 1, "no-break space"),
        ("```yaml\na: 1\n```\n", 1, "Markdown"),
        ("a: |\n  \n     \n    b\n", 4, "line up"),
        ("a: {b:1}\n", 1, "put a space"),
        ("just words\n", 1, "key: value"),
        ('a: 1\nb: "open\nc: 2\n', 2, "never closed"),
        ('a: "C:\\jobs"\n', 1, "backslash"),
        ('a: "\\UFFFFFFFF"\n', 1, "backslash"),
        ("a: [1, 2\nb: 3\n", 1, "not closed"),
        ("a:\n    b: 1\n  c: 2\n", 3, "line up"),
        ("a: 1\nb: \x1b\n", 2, "U+001B"),
        ("a: 1\n<<<<<<< HEAD\nb: 2\n=======\nb: 3\n>>>>>>> x\n", 2, "merge conflict"),
        ("a: 1\n<<: 2\n", 2, "alias of a mapping"),
        ("a: &a [*a]\n", 1, "no anchor"),
        ("%YAML 1.7\n---\na: 1\n", 1, "YAML"),
    ],
)
def test_a_slip_is_named_with_its_line(text, line, words):
    found = problem(text)
    assert found.line == line
    assert words in found.message


def test_a_message_never_repeats_the_line():
    assert "hunter2" not in problem("database: postgresql://me:hunter2@db: x\n").message


def test_sixty_four_levels_are_read_and_more_are_refused():
    assert keys("a: " + "[" * 63 + "]" * 63)
    assert "64 levels" in problem("a: " + "[" * 64 + "]" * 64).message
    assert "64 levels" in problem("a: " + "[" * 100_000).message


def test_nesting_by_aliases_counts():
    text = "k0: &k0 []\n" + "".join(f"k{n + 1}: &k{n + 1} [*k{n}]\n" for n in range(70))
    assert "64 levels" in problem(text).message


def test_a_billion_laughs_are_refused_unexpanded():
    levels = (f"k{n + 1}: &k{n + 1} [{', '.join([f'*k{n}'] * 10)}]\n" for n in range(9))
    assert "10 MiB" in problem("k0: &k0 ha\n" + "".join(levels)).message
