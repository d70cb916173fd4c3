"""What a server may be called. A launcher loads this, and little else."""

import re

NAME = "[A-Za-z0-9._-]{1,128}"
LABEL = f"{NAME}(:{NAME})?"
LABEL_RULE = "a server label is NAME or NAME:VIEW, each 1 to 128 of A-Z, a-z, 0-9, '.', '_' and '-'"
# How the name of every notice tool begins.
NOTICE = "schemaward_notice"
is_label = re.compile(LABEL).fullmatch


def is_name(text: str) -> bool:
    return ":" not in text and bool(is_label(text))
