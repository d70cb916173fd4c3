"""Sets of code points, as sorted ranges that neither touch nor overlap."""

from collections.abc import Iterable

Ranges = tuple[tuple[int, int], ...]
LAST = 0x10FFFF
EVERYTHING: Ranges = ((0, LAST),)
SURROGATES: Ranges = ((0xD800, 0xDFFF),)


def of(characters: str) -> Ranges:
    return union((ord(char), ord(char)) for char in characters)


def union(ranges: Iterable[tuple[int, int]]) -> Ranges:
    merged: list[tuple[int, int]] = []
    for low, high in sorted(ranges):
        if merged and low <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(high, merged[-1][1])
        else:
            merged.append((low, high))
    return tuple(merged)


def complement(ranges: Ranges) -> Ranges:
    gaps = zip((-1, *(high for _, high in ranges)), (*(low for low, _ in ranges), LAST + 1), strict=True)
    return tuple((before + 1, after - 1) for before, after in gaps if after - before > 1)


def without(ranges: Ranges, removed: Ranges) -> Ranges:
    return complement(union((*complement(ranges), *removed)))
