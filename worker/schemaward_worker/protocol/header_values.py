"""How MCP writes a value from a body into an HTTP header."""

import base64
import re

_is_plain = re.compile(r"(?!=\?base64\?.*\?=\Z)([!-~]([ -~]*[!-~])?)?", re.DOTALL).fullmatch
_encoded = re.compile(r"=\?base64\?(.*)\?=", re.DOTALL).fullmatch


def header_value(text: str) -> str:
    return text if _is_plain(text) else f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="


def text_of_header(value: str) -> str | None:
    """None if it is malformed."""
    if not (found := _encoded(value)):
        return value if value.isascii() and value.replace("\t", " ").isprintable() else None
    try:
        return base64.b64decode(found[1], validate=True).decode()
    except ValueError:
        return None
