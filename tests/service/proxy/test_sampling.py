"""The tools that a server offers the host's model."""

import json

import pytest

from tests.support.host import Host, result_line, write_pages
from tests.support.schemas import COUNTED, ladder, obj, tool
from tests.support.service import eventually

BACKTRACKS = obj(a={"type": "string", "pattern": "^(a+)+$"})
REFUSED = {"external_ref": obj(a={"$ref": "https://example.invalid/x"}), "too_costly": ladder(18)}


@pytest.fixture(scope="module", params=["its own workers", "a service"])
def host(request, tmp_path_factory, ward):
    write_pages(folder := tmp_path_factory.mktemp("sampling"), [tool("t"), tool("listed", BACKTRACKS)])
    with Host(folder, *(["--socket", ward.socket] if request.param == "a service" else [])) as running:
        yield running


def sampling(*tools, key="tools"):
    return {"method": "sampling/createMessage", "params": {"messages": [], "maxTokens": 1, key: tools}}


def send(host, request_id, request):
    host.begin("ping", [json.dumps({"jsonrpc": "2.0", "id": request_id} | request)])


def in_a_result(host, request):
    return host.call("t", {}, [result_line({"resultType": "input_required", "inputRequests": {"k": request}})])


def test_they_are_shown_as_listed_ones_are(host):
    listed = host.ask("tools/list")["result"]["tools"][1]
    request, shown = sampling(tool("a", COUNTED), tool("listed", BACKTRACKS)), [tool("a", COUNTED), listed]
    assert listed["inputSchema"] != BACKTRACKS
    assert in_a_result(host, request)["result"]["inputRequests"]["k"]["params"]["tools"] == shown
    send(host, "fine", request)
    assert host.next()["params"]["tools"] == shown


@pytest.mark.parametrize("code", REFUSED)
def test_a_refused_one_refuses_the_request(host, code):
    request = sampling(tool("a"), tool("b", REFUSED[code]))
    assert f"sampling is unavailable ({code} at /tools/1" in in_a_result(host, request)["error"]["message"]
    send(host, code, request)
    (answer,) = eventually(lambda: [each for each in map(json.loads, host.record()) if each.get("id") == code])
    assert (code in answer["error"]["message"], host.others) == (True, [])


def test_they_cannot_hide_under_another_spelling(host):
    request = sampling(tool("b", REFUSED["external_ref"]), key="Tools")
    assert "letter case" in in_a_result(host, request)["error"]["message"]
