import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from schemaward_worker.jobs.reading import LARGE_BYTES, Body
from schemaward_worker.jsontext.decoding import UnreadableError, decode

_TEXTS = st.sampled_from(
    ['"a"', r'"\u0061"', '"b"', '":"', r'"\u003a"', r'"\u003A:"', r'"\\u003a"', r'"\ud83d"', '"é"']
)
_VALUES = st.recursive(
    _TEXTS | st.sampled_from(["1", "1.0", "1e400", "null", str(2**70)]),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{','.join(items)}]")
        | st.lists(st.tuples(_TEXTS, inner).map(" : ".join), max_size=3).map(lambda pairs: f"{{{','.join(pairs)}}}")
    ),
    max_leaves=6,
)


def read(reader, text):
    try:
        return repr(reader(text))
    except UnreadableError as error:
        return error.reason


@pytest.mark.parametrize("padding", [0, LARGE_BYTES])
def test_the_native_decoder_reads_and_refuses_what_the_careful_one_does(padding):
    outcomes = []

    @settings(max_examples=600)
    @given(_VALUES)
    def agree(value):
        text = f'{{"padding":"{"x" * padding}","value":{value}}}'.encode()
        outcomes.append(read(decode, text))
        assert read(lambda text: Body(text, 1 << 30).value, text) == outcomes[-1]

    agree()
    assert 0.02 < sum("twice" in each for each in outcomes) / len(outcomes) < 0.8


def test_an_escaped_colon_does_not_make_up_for_a_repeated_key():
    with pytest.raises(UnreadableError, match="twice"):
        Body(rb'{"padding":"%b\u003a","a":1,"a":2}' % (b"x" * LARGE_BYTES), 1 << 30)


def test_padding_earns_a_value_no_budget():
    body = Body(json.dumps({"padding": "x" * LARGE_BYTES, "value": {"a": [1, 2]}}, indent=9).encode(), 1 << 30)
    assert [body.size_of(each) for each in (body.value["value"]["a"], body.value["value"])] == [5, 11]
    assert body.size_of(body.value) == len(json.dumps(body.value, separators=(",", ":")))
