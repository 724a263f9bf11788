import pytest
from pydantic import ValidationError

from rhythms.pipelines import Step

PAYLOAD = {"items": [1, 2], "user": {"name": "Zoë"}, "nothing": None, "ends": "2027-03-28T06:00Z"}


def rendered(bench, text, payload=PAYLOAD):
    return bench.do(
        call={"function": lambda text: text, "with": {"text": f"<{text}>"}}, payload=payload
    )


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("{{ signal.payload.items }}", "[1, 2]"),
        ("{{ signal.payload.user }}", '{"name": "Zoë"}'),
        ("{{ signal.payload.nothing }}|{{ signal.was_catchup }}", "|false"),
        ("{{ signal.payload.values | default('none') }}", "none"),
        ("{{ signal.payload['keys'] is defined }}", "false"),
        ("{% for k, v in signal.payload.user.items() %}{{ k }}={{ v }}{% endfor %}", "name=Zoë"),
        ("{{ signal.payload.get('plan', 'free') }}", "free"),
        ("{{ signal.payload.ends | shift('-1d') }}", "2027-03-27T06:00:00+00:00"),
        ("{{ signal.payload.ends | local }}", "2027-03-28T08:00:00+02:00"),
        ("{{ signal.payload.ends | strftime('%H:%M', 'asia/tokyo') }}", "15:00"),
        ("{{ workflow.name }}", "job"),
        ("${PLACE} ${UNSET:-else} $${PLACE} $PLACE ${#x}", "Bonn else ${PLACE} $PLACE ${#x}"),
        ("{% if true %}${PLACE}{% else %}${UNSET}{% endif %}", "Bonn"),
        ("{% for n in signal.payload.items %}${PLACE}{{ n }}{% endfor %}", "Bonn1Bonn2"),
        ("${{ 2 + 3 }} {% raw %}{{ .Names }}{% endraw %}", "$5 {{ .Names }}"),
    ],
)
def test_a_template_gives(bench, text, result):
    bench.variables["PLACE"] = "Bonn"
    assert rendered(bench, text).output == f"<{result}>"


def test_data_and_variables_are_never_read_as_a_template(bench):
    bench.variables.update(PLACE="Bonn", BRACES="{{7}}")
    step = rendered(bench, "{{ signal.payload.text }} ${BRACES}", {"text": "{{ 6*7 }} ${PLACE}"})
    assert step.output == "<{{ 6*7 }} ${PLACE} {{7}}>"


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("{{ signal.payload.keys }}", '"keys" is not there; if that may be, add "| default(...)"'),
        ("{{ [signal.payload.gone] }}", '"gone" is not there'),
        ("{{ signal.name.__class__ }}", "unsafe"),
        ("{{ signal.payload.items.append(3) }}", "unsafe"),
        ("{{ signal.name | shift('1d') }}", "is not a real date and time"),
        (
            "${UNSET}",
            "UNSET is not set; put it in the deployment's .env file or in the environment",
        ),
    ],
)
def test_a_template_that_cannot_be_rendered_fails_its_step(bench, text, error):
    step = rendered(bench, text)
    assert step.state == "failed"
    assert error in step.error


def test_the_environment_overrides_the_deployments_variables(bench, monkeypatch):
    bench.variables["PLACE"] = "Bonn"
    monkeypatch.setenv("PLACE", "Lyon")
    assert rendered(bench, "${PLACE}").output == "<Lyon>"


# N stands for a thousand million.
TOO_LARGE = [
    "{{ 9 ** N }}",
    "{{ 9 ** (9 ** (N // 111111111)) }}",
    "{{ 'x' * N }}",
    "{{ N * [0] }}",
    "{{ [['x' * 9999] * 999] * (N // 1000000) }}",
    "{{ range(N) | list }}",
    "{{ range(N * N * N) | first }}",
    "{{ 'x' | center(N) }}",
    "{{ ['x'] | map('center', N) | list }}",
    "{{ 'x' | indent(width=N) }}",
    "{{ 'x'.ljust(N) }}",
    "{{ ('x' | e).rjust(N) }}",
    "{{ 'x'.zfill(N) }}",
    "{{ 'x'.encode().center(N) }}",
    "{{ '\t'.expandtabs(N) }}",
    "{{ (1).to_bytes(N, 'big') }}",
    "{{ '%*d' % (N, 1) }}",
    "{{ ('%.' ~ N ~ 'f') | format(1) }}",
    "{{ ('%' ~ N ~ 'd') is odd }}",
    "{{ '{:{}}'.format(1, N) }}",
    "{{ '{a:>{b}}'.format_map({'a': 1, 'b': N}) }}",
    "{{ 5 | round(-N) }}",
    "{{ [1] | batch(N, 0) | list }}",
    "{{ [1] | slice(N) | list }}",
    "{{ [1] | tojson(N) }}",
    "{{ lipsum(N) }}",
    "{{ ('x' * 99999) | replace('x', 'y' * (N // 10000)) }}",
    "{{ range(99999) | map('string') | join('y' * (N // 10000)) }}",
    "{{ ('x' * (N // 1000)) | wordwrap(1) }}",
    "{% for a in range(N // 10000) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
    "{% for a in range(N // 10000) %}" + "x" * 2000 + "{% endfor %}",
    *(
        "{% set n = namespace(x=" + start + ") %}{% for _ in range(99) %}"
        "{% set n.x = n.x " + operator + " n.x %}{% endfor %}"
        for start, operator in [("N", "*"), ("N", "~"), ("[N]", "+")]
    ),
]


@pytest.mark.parametrize("text", TOO_LARGE, ids=lambda text: text[:40])
def test_data_cannot_make_a_template_huge(bench, text):
    step = rendered(bench, text.replace("N", "signal.payload.n"), {"n": 10**9})
    assert step.state == "failed"
    assert "the limit of" in step.error


@pytest.mark.parametrize("text", [*TOO_LARGE, "{{ signal.name ~ 9 ** N }}"], ids=lambda t: t[:40])
def test_a_template_that_is_always_huge_is_refused_when_it_is_read(text):
    with pytest.raises(ValidationError, match=r"too large to evaluate: .* the limit of"):
        Step(name="a", run=["echo", text.replace("N", "1000000000")])


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("{{ 2 ** 10 }} {{ 2 ** -1 }} {{ 1 ** 9999999999 }} {{ 7 % 4 * 2 }}", "1024 0.5 1 6"),
        ("{{ '-' * 3 }}{{ 'a' | center(3) }}{{ '7'.zfill(3) }}", "--- a 007"),
        ("{{ '%5.1f%%' % 2 }} {{ '{:>3}{x}'.format(1, x=2) }}", "  2.0%   12"),
        ("{{ signal.payload.items | map('string') | join('+') }}", "1+2"),
        ("{{ '+'.join(signal.payload.items | map('string')) }}", "1+2"),
        ("{% for n in range(9999) %}{{ n if loop.last }}{% endfor %}", "9998"),
        ("{% filter upper | trim %} {{ signal.name }}{% endfilter %}", "GO"),
    ],
)
def test_the_limits_leave_ordinary_templates_alone(bench, text, result):
    assert rendered(bench, text).output == f"<{result}>"
