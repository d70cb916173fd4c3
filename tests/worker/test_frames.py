import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from schemaward_worker.jsontext.decoding import UnreadableError
from schemaward_worker.jsontext.outline import outline, source
from schemaward_worker.protocol.frames import HEADER, Compiling, FrameError, ReplyReader, Valid, pack


def test_replies_survive_any_cut():
    data = pack(Compiling(), 0) + pack(Valid("fast"), 0)
    for cut in range(len(data)):
        reader = ReplyReader()
        assert reader.feed(data[:cut]) + reader.feed(data[cut:]) == [Compiling(), Valid("fast")]
        assert not reader.mid_frame


@pytest.mark.parametrize(
    "data", [HEADER.pack(1 << 31, 0, False), pack(Valid(None), 7), HEADER.pack(1, 0, False) + b"\xc1"]
)
def test_a_surprise_is_an_error_before_any_allocation(data):
    with pytest.raises(FrameError):
        ReplyReader().feed(data)


@given(st.lists(st.sampled_from([*'{}[]:,"\\ 1', '"a"', '"a":', "null", '"\\u0061":'])).map("".join))
def test_an_outline_reads_what_json_reads(text):
    expected = actual = "unreadable"
    with contextlib.suppress(ValueError):
        expected = json.loads(text)
    with contextlib.suppress(UnreadableError):
        actual = json.loads(source(outline(text, {"a": [{}]})))
    assert actual == expected
