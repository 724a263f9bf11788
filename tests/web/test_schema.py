"""Schemathesis sends what the OpenAPI document allows, and what it does not."""

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from rhythms.web.server import web_beside
from tests.web.scene import TOKEN, bearer

EXAMPLES = 6
CHECKS = [not_a_server_error, status_code_conformance, response_schema_conformance]


@pytest.fixture
def database():
    return ":memory:"


@pytest.mark.parametrize("mode", GenerationMode)
def test_no_request_gets_a_server_error_or_an_undocumented_answer(engine, scene, monkeypatch, mode):
    monkeypatch.setenv("RHYTHMS_TOKEN", TOKEN)
    # Made-up names find nothing, so half of the requests are about things that exist.
    real = {"name": "hourly", "key": "trial:42", "signal_id": scene.joined}
    real["delivery_id"] = scene.failed
    answered = set()
    with web_beside(engine, "0") as url:
        schema = schemathesis.openapi.from_url(f"{url}/api/openapi.json", headers=bearer(TOKEN))
        operations = [each.ok() for each in schema.get_all_operations()]
        for operation in sorted(operations, key=lambda each: each.method == "delete"):
            if mode is GenerationMode.NEGATIVE and not (operation.body or operation.query):
                continue

            @settings(
                max_examples=EXAMPLES,
                derandomize=True,
                deadline=None,
                phases=[Phase.generate],
                suppress_health_check=list(HealthCheck),
            )
            @given(operation.as_strategy(generation_mode=mode), st.booleans())
            def exercise(case, made_up):
                if case.path_parameters and not made_up:
                    case.path_parameters = {
                        key: real.get(key, value) for key, value in case.path_parameters.items()
                    }
                answer = case.call_and_validate(headers=bearer(TOKEN), checks=CHECKS)
                answered.add(answer.status_code)

            exercise()
    assert answered >= ({422} if mode is GenerationMode.NEGATIVE else {200, 204, 404, 422})
