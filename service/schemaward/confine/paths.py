"""Paths as plain text, which is several times quicker than `pathlib`. All are absolute, with no link in them."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress

_MOST_LINKS = 40


def is_within(path: str, folders: Iterable[str]) -> bool:
    return any(path == each or path.startswith(each.rstrip("/") + "/") for each in folders)


def holds(folder: str, paths: Iterable[str]) -> bool:
    return any(is_within(each, [folder]) for each in paths)


def ancestors(path: str) -> Iterator[str]:
    """The nearest first, without the root."""
    while (path := os.path.dirname(path)) != "/":
        yield path


def resolved(path: str, writable: Iterable[str]) -> str | None:
    """None if a link on the way lies where the server can write, and so may be of its own making."""
    real, steps, links = "/", path.split("/")[::-1], 0
    while steps:
        following = os.path.normpath(os.path.join(real, steps.pop()))
        if not os.path.islink(following):
            real = following
        elif is_within(real, writable) or (links := links + 1) > _MOST_LINKS:
            return None
        else:
            target = os.readlink(following)
            real = "/" if target.startswith("/") else real
            steps += target.split("/")[::-1]
    return real


def around(folder: str, left_out: list[str]) -> Iterator[str]:
    """All of `folder` but these. Landlock only grants, so a folder that holds one gives its other entries instead."""
    if not (inside := [each for each in left_out if is_within(each, [folder])]):
        yield folder
    elif folder not in inside:
        with suppress(OSError):
            for name in os.listdir(folder):
                yield from around(os.path.join(folder, name), inside)
