import httpx2
import pytest
import schemathesis
from hypothesis import given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from schemaward.api.routes import ROUTES
from tests.support.schemas import obj, tool
from tests.support.service import Service

pytestmark = pytest.mark.programs
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


@pytest.fixture(scope="module")
def own():
    with Service() as service:
        yield service


@pytest.mark.parametrize("mode", list(schemathesis.GenerationMode))
@pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
def test_the_running_service_keeps_to_its_document(own, route, mode):
    operation = schemathesis.openapi.from_dict(dict(own.ask("GET", "/openapi.json")))[route.path][route.method]
    if mode.is_negative and "{server}" not in route.path and route.method == "GET":
        mode = schemathesis.GenerationMode.POSITIVE

    @given(operation.as_strategy(generation_mode=mode))
    @settings(max_examples=25)
    def conforms(case):
        own.put("listed", tool("t", obj(["a"]), obj()))
        request = case.as_transport_kwargs(base_url="http://schemaward")
        sent = {key: request[key] for key in ("method", "url", "params", "json") if key in request}
        # Generated names are all but never listed, so each case is also sent to a tool that is.
        known = {"url": "http://schemaward" + route.path.format(server="listed"), "params": {"tool": "t"}}
        for each in (sent, sent | known):
            case.validate_response(client.request(**each), checks=CHECKS)

    with httpx2.Client(transport=httpx2.HTTPTransport(uds=str(own.socket))) as client:
        conforms()
