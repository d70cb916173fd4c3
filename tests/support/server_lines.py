"""Lines that a broken or hostile server might send, and what must hold after any of them."""

from hypothesis import strategies as st

_ATOMS = st.sampled_from(
    [
        *("1", "2", "3", '"1"', "-01", "01", "-", "-0", "1e999", "1.0", "1" * 5000, "NaN", "null", "true", "{}", "[]"),
        *(
            '""',
            '"task"',
            '"completed"',
            '"input_required"',
            '"\\ud800"',
            '"\\u12"',
            '"\udcff"',
            "[" * 1100 + "]" * 1100,
        ),
    ]
)
_KEYS = st.sampled_from(
    [
        *("requestId", "progressToken", "_meta", "io.modelcontextprotocol/subscriptionId", "notifications", "taskId"),
        *("status", "result", "resultType", "inputRequests", "requestState", "requestedSchema", "params", "ttlMs"),
        *("code", "message", "nextCursor", "capabilities", "protocolVersion"),
    ]
)
_METHODS = st.sampled_from(
    [
        *("elicitation/create", "ping", "notifications/cancelled", "notifications/progress", "notifications/tasks"),
        *("notifications/message", "notifications/subscriptions/acknowledged", "notifications/tools/list_changed"),
    ]
)


def _object(members):
    return "{" + ",".join(f'"{key}":{text}' for key, text in members) + "}"


_VALUES = st.recursive(_ATOMS, lambda inner: st.lists(st.tuples(_KEYS, inner), max_size=3).map(_object), max_leaves=6)
_BODIES = st.one_of(
    st.tuples(st.tuples(st.sampled_from(["result", "error"]), _VALUES)),
    st.tuples(st.tuples(st.just("method"), _METHODS.map('"{}"'.format)), st.tuples(st.just("params"), _VALUES)),
)
SERVER_LINES = st.builds(
    lambda ids, body: _object([("jsonrpc", '"2.0"'), *(("id", each) for each in ids), *body]).encode(
        errors="surrogateescape"
    ),
    st.lists(_ATOMS, max_size=1),
    _BODIES,
)


def survives(bench, lines):
    """With requests of each kind open, the session outlasts `lines`, and answers each request at most once."""
    bench.host(id="first", method="tools/list")
    bench.list_tools()
    bench.host(id=1, method="tools/call", params={"name": "t"})
    bench.host(id=2, method="subscriptions/listen")
    bench.host(id=3, method="initialize")
    for line in lines:
        bench.server_line(line)
        bench.pass_time(0.1)
    assert not bench.session.has_failed, bench.events
    answered = [each.get("id") for each in bench.to_host if "method" not in each and each.get("id") is not None]
    assert len(answered) == len(set(answered))
