import pytest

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
