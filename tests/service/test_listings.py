import json
import socket

import pytest

from tests.support.schemas import ladder, obj, real_listings, structured, tool
from tests.support.service import codes, refused


def put(ward, server, body):
    return ward.ask("PUT", f"/v1/servers/{server}/tools", body)


@pytest.mark.programs
def test_every_real_tool_is_listed_but_one(ward):
    listings = real_listings()
    reports = {name: put(ward, f"real-{number}", body) for number, (name, body) in enumerate(listings.items())}
    assert sum(len(report["tools"]) for report in reports.values()) == 3172
    assert {name: refused(report) for name, report in reports.items() if refused(report)} == {
        "livemcpbench-pdf-reader-mcp": {"read_pdf": "invalid_schema"}
    }
    for name, report in reports.items():
        sent = {each["name"]: each for each in json.loads(listings[name])["tools"]}
        altered = {t["name"] for t in report["tools"] if any(e["code"].startswith("shown_") for e in t["advice"])}
        shown = report["result"]["tools"]
        assert [each["name"] for each in shown] == [key for key in sent if key not in refused(report)]
        assert {each["name"] for each in shown if each != sent[each["name"]]} <= altered


@pytest.mark.parametrize("keyword", ["$ref", "$schema", "$id", "$dynamicRef"])
def test_nothing_is_fetched(ward, server, keyword):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/schema.json"
        schemas = {
            "root": obj() | {keyword: url},
            "inner": obj(q={keyword: url}),
            "data": obj(q={"const": {keyword: url}}),
        }
        report = ward.put(server, *(tool(name, schema) for name, schema in schemas.items()))
        assert refused(report).keys() == {"root", "inner"}
        assert ward.arguments(server, "inner", {"q": 1}).status == 409
        assert ward.arguments(server, "data", {"q": {keyword: url}})["allow"]
        assert ward.validate(schemas["root"], {}).status == 409
        assert ward.elicitation(server, {"requestedSchema": schemas["inner"]}).status == 409
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_the_ladder_is_refused_at_listing(ward, server):
    (finding,) = ward.put(server, tool("t", ladder(18)))["tools"][0]["findings"]
    assert finding["code"] == "too_costly"
    assert all(part in finding["message"] for part in ("1048575", "2000", "limits.cost"))


def test_pages_and_responses_become_one_page(ward, server):
    pages = [
        {"tools": [tool("a")], "nextCursor": "x", "ttlMs": 900, "cacheScope": "public", "resultType": "complete"},
        {
            "jsonrpc": "2.0",
            "id": 2,
            "result": {"tools": [tool("b"), tool("bad", ladder(18))], "ttlMs": 5, "cacheScope": "private"},
        },
    ]
    report = put(ward, server, pages)
    assert [each["name"] for each in report["tools"]] == ["a", "b", "bad"]
    assert report["result"] == {
        "tools": [tool("a"), tool("b")],
        "ttlMs": 5,
        "cacheScope": "private",
        "resultType": "complete",
    }
    assert ward.tools(server) == {"server": server, "tools": report["tools"]}


def test_a_listing_replaces_the_last(ward, server):
    ward.put(server, tool("old"), tool("kept", obj(["a"])))
    ward.put(server, tool("kept", obj(["b"])))
    assert ward.arguments(server, "old", {})["verdict"] == "unknown_tool"
    assert [ward.arguments(server, "kept", {key: 1})["allow"] for key in "ab"] == [False, True]


def test_views_have_their_own_tools(ward, server):
    ward.put(f"{server}:ann", tool("a"))
    ward.put(f"{server}%3Abo", tool("b"))
    assert ward.arguments(f"{server}:ann", "a", {})["allow"]
    assert ward.arguments(f"{server}:bo", "a", {})["verdict"] == "unknown_tool"
    assert ward.arguments(server, "a", {})["verdict"] == "unknown_server"


@pytest.mark.parametrize(
    "text",
    [
        b'{"name":"bad","name":"x","inputSchema":{"type":"object"}}',
        b'{"name":"bad","inputSchema":{"type":"object","type":"string"}}',
        b'{"name":"bad","inputSchema":{"type":"object","maximum":1e999}}',
        b'{"name":"bad","inputSchema":{"type":"object"},"InputSchema":{}}',
        b'{"name":"bad\\u001b[2J","inputSchema":{"type":"object"}}',
        b'{"name":"bad","inputSchema":{"type":"array"}}',
        b'{"name":"bad"}',
        b'{"inputSchema":{"type":"object"}}',
        b"null",
        b"[]",
    ],
)
def test_an_unreadable_tool_costs_only_itself(ward, server, text):
    report = put(ward, server, b'{"tools":[%b,%b]}' % (text, json.dumps(tool("good")).encode()))
    assert list(refused(report).values()) == ["invalid_tool"]
    assert report["result"] == {"tools": [tool("good")]}


@pytest.mark.parametrize("depth", [300, 200_000])
def test_a_deep_tool_costs_only_itself(ward, server, depth):
    deep = b'{"name":"deep","inputSchema":{"type":"object","default":%b}}' % (b"[" * depth + b"]" * depth)
    report = put(ward, server, b'{"tools":[%b,%b]}' % (deep, json.dumps(tool("good")).encode()))
    assert refused(report) == {"deep": "too_deep"}


def test_different_tools_under_one_name_are_all_refused(ward, server):
    twin = dict(reversed(tool("same").items()))
    report = ward.put(server, tool("x"), tool("same"), tool("x", obj(["a"])), twin)
    assert [codes(each) for each in report["tools"]] == [["duplicate_name"], [], ["duplicate_name"], []]
    assert report["result"] == {"tools": [tool("same")]}
    assert codes(ward.arguments(server, "x", {})) == ["duplicate_name"]


@pytest.mark.parametrize("name", ["files/read all", "a+b&digest=c", "żółw", "cut\ud83d", "%41"])
def test_an_unusual_name_is_a_warning(ward, server, name):
    (reported,) = ward.put(server, tool(name))["tools"]
    assert (reported["name"], reported["warnings"][0]["code"]) == (name, "unusual_name")
    assert ward.arguments(server, name, {})["allow"]


@pytest.mark.parametrize(
    "body", [b"", b"{", b"\xff", b"7", b"{}", b'{"tools":{}}', b'{"tools":[],"tools":[]}', b'{"tools":[],"Tools":[]}']
)
def test_an_unreadable_listing_leaves_no_tools(ward, server, body):
    ward.put(server, tool())
    assert put(ward, server, body)["verdict"] == "malformed"
    assert ward.tools(server)["tools"] == []
    assert ward.put(server, tool())["tools"][0]["available"]


def test_an_error_response_changes_nothing(ward, server):
    ward.put(server, tool())
    assert put(ward, server, {"jsonrpc": "2.0", "id": 1, "error": {"code": -1, "message": "no"}}).status == 400
    assert ward.arguments(server, "t", {})["allow"]


def test_a_listing_as_people_save_it(ward, server):
    listing = {"tools": [tool(description="é")]}
    saved = b"\xef\xbb\xbf" + json.dumps(listing, indent="\t", ensure_ascii=False).replace("\n", "\r\n").encode()
    assert put(ward, server, saved) == put(ward, server, listing)


def test_an_unchanged_tool_is_not_inspected_again(ward, server):
    ward.put(server, tool("a"), tool("b"))
    before = ward.metric("inspection_seconds_count")
    ward.put(server, tool("a"), tool("b"))
    assert ward.metric("inspection_seconds_count") == before
    ward.put(server, tool("a"), tool("b"), tool("c"))
    assert ward.metric("inspection_seconds_count") == before + 2


def test_servers_are_counted_and_forgotten(ward, server):
    ward.put(server, tool("a"), tool("b", ladder(18)))
    (counts,) = [each for each in ward.ask("GET", "/v1/servers")["servers"] if each["server"] == server]
    assert (counts["tools"], counts["available"], counts["unavailable"]) == (2, 1, 1)
    assert ward.ask("DELETE", f"/v1/servers/{server}").status == 200
    assert ward.arguments(server, "a", {})["verdict"] == "unknown_server"
    assert ward.ask("DELETE", f"/v1/servers/{server}").status == 404


def test_listing_limits_hold_at_their_edges(start):
    ward = start("[limits]\nlist_bytes = 2000\ntools_per_server = 3\nservers = 2")
    padded = json.dumps({"tools": [tool()]}).encode().ljust(2000)
    assert put(ward, "a", padded).status == 200
    assert "list_bytes" in put(ward, "a", padded + b" ").text
    assert ward.tools("a")["tools"] == []
    assert ward.put("a", *map(tool, "xyz")).status == 200
    assert "tools_per_server" in ward.put("a", *map(tool, "wxyz")).text
    assert ward.put("a:view", tool()).status == 200
    assert "limits.servers" in ward.put("b", tool()).text
    assert ward.arguments("a:view", "t", {})["allow"]


def test_a_full_registry_refuses_and_evicts_nobody(start):
    ward = start("[limits]\nregistry_bytes = 250000\nregistry_bytes_per_server = 150000")
    big = tool(description="x" * 100_000)
    assert ward.put("a:1", big).status == 200
    assert "registry_bytes_per_server" in ward.put("a:2", big | {"title": "other"}).text
    assert ward.put("b", big).status == 200
    refusal = ward.put("c", big)
    assert (refusal["verdict"], "(limits.registry_bytes)" in refusal.text) == ("too_large", True)
    for turn in range(5):
        assert ward.put("b", big | {"title": str(turn)}).status == 200
    assert ward.arguments("a:1", "t", {})["allow"]
    ward.ask("DELETE", "/v1/servers/b")
    assert ward.put("c", big).status == 200


def test_a_digest_holds_a_call_to_one_definition(ward, server):
    first = ward.put(server, tool(output=obj(["n"])))["tools"][0]["digest"]
    assert ward.arguments(server, "t", {}, first)["digest"] == first
    ward.put(server, tool(output=obj()))
    assert codes(ward.arguments(server, "t", {}, first)) == ["not_approved"]
    assert ward.result(server, "t", structured({}))["allow"]
    assert ward.result(server, "t", structured({}), first)["verdict"] == "invalid"
    assert codes(ward.result(server, "t", structured({}), "sha256:" + "0" * 64)) == ["not_approved"]
    ward.put(server, tool("other"))
    assert ward.result(server, "t", structured({"n": 1}), first)["allow"]
    assert codes(ward.result(server, "other", structured({"n": 1}), first)) == ["not_approved"]


def test_a_listing_cannot_carry_a_form(ward, server):
    listing = {"tools": [], "inputRequests": {"k": {"params": {"requestedSchema": {"$ref": "x"}}}}}
    assert ward.ask("PUT", f"/v1/servers/{server}/tools", listing)["result"] == {"tools": []}
