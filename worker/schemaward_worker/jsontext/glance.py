"""Outlines a small, ordinary object several times faster than `outline` does, or leaves it to that."""

import msgspec

from .outline import ANY_KEY, Members, Shape

_split = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def glance(data: bytes, shape: Shape) -> Members | None:
    """What `outline` gives for UTF-8 and a shape without arrays. None for all that is in any way unusual."""
    try:
        return _opened(data.strip(b" \t\n\r"), shape)
    except (ValueError, RecursionError):
        return None


def _opened(data: bytes, shape: Shape) -> Members:
    assert isinstance(shape, dict)
    parts = _split(data)
    texts = list(map(bytes, parts.values()))
    # The decoder keeps the last of two equal keys. The quotes of the other are then left over.
    if data.count(b'"') != b"".join(texts).count(b'"') + 2 * len(texts):
        raise ValueError
    members = Members(zip(parts, texts, strict=False))
    members.repeated, members._data, members._span = (), data, slice(None)
    for key in parts if ANY_KEY in shape else parts.keys() & shape:
        if (inner := shape.get(key, shape.get(ANY_KEY))) is not None and (text := members[key])[0] == 0x7B:  # type: ignore[index]
            members[key] = _opened(text, inner)  # type: ignore[arg-type]
    return members
