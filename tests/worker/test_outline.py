import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from schemaward_worker.jsontext import scanning
from schemaward_worker.jsontext.decoding import UnreadableError
from schemaward_worker.jsontext.glance import glance
from schemaward_worker.jsontext.outline import Bounds, outline, source

_SCALARS = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text('a"\\\n,]é\ud83d', max_size=9)
)
_VALUES = st.recursive(
    _SCALARS, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(["a", "b", 'é"']), inner)
)
_DAMAGE = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 1), st.sampled_from(["", *'{}[]:,"\\ 1-e.'])), max_size=1)
SCANNED = Bounds(decoded_bytes=0)


@pytest.mark.parametrize(("bounds", "window"), [(Bounds(), 1 << 13), (SCANNED, 1 << 13), (SCANNED, 7)])
def test_an_outline_reads_what_json_reads(bounds, window, monkeypatch):
    monkeypatch.setattr(scanning, "WINDOW", window)
    readable = []

    @settings(max_examples=500)
    @given(_VALUES, st.sampled_from([None, 1]), st.integers(0, 5), _DAMAGE)
    def agree(value, indent, depth, damage):
        text = '{"b":[' * depth + json.dumps([value, value], indent=indent) + ",0]}" * depth
        for where, cut, added in damage:
            text = text[: (at := int(where * len(text)))] + added + text[at + cut :]
        expected = actual = "unreadable"
        with contextlib.suppress(ValueError):
            expected = json.loads(text)
        with contextlib.suppress(UnreadableError):
            actual = json.loads(source(outline(text.encode(), {"a": [{}], "b": [None]}, bounds)))
        assert actual == expected
        readable.append(expected != "unreadable")

    agree()
    assert 0.2 < sum(readable) / len(readable) < 0.9


@pytest.mark.parametrize("hard", [b"1" * 5000, b"[" * 20_000 + b"]" * 20_000])
def test_what_a_decoder_gives_up_on_is_still_checked_to_its_end(hard):
    assert outline(b'{"a":[%b, 1]}' % hard, {})["a"] == b"[%b, 1]" % hard
    with pytest.raises(UnreadableError, match="not JSON"):
        outline(b'{"a":[%b, oops]}' % hard, {})


def test_a_glance_is_an_outline_or_nothing():
    shape, outcomes = {"a": {"*": {}}, "b": {}}, []
    keys = st.sampled_from(['"a"', '"b"', '"\\u0061"', '"\\""', '"é"', '"\\ud83d"', '"*"'])
    atoms = _VALUES.map(json.dumps) | st.sampled_from(["-01", "1.", "NaN", '"\\x"', '"\t"', "1e999", "[1,]", "tru"])

    def objects(inner):
        return st.lists(st.tuples(keys, inner).map(" : ".join), max_size=3).map(lambda each: f"{{ {','.join(each)}}}")

    def whole(part):
        return (
            (part.text, part.repeated, [(key, whole(each)) for key, each in part.items()])
            if part is not source(part)
            else part
        )

    @settings(max_examples=600)
    @given(objects(st.recursive(atoms, objects, max_leaves=4)), _DAMAGE)
    def agree(text, damage):
        for where, cut, added in damage:
            text = text[: (at := int(where * len(text)))] + added + text[at + cut :]
        if (quick := glance(text.encode(), shape)) is not None:
            assert whole(quick) == whole(outline(text.encode(), shape))
        outcomes.append(quick is not None)

    agree()
    assert 0.1 < sum(outcomes) / len(outcomes) < 0.9
