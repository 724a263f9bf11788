import pytest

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
