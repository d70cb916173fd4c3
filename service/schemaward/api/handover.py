"""What both ends of a handover agree on. A launcher loads it, so it imports nothing."""

PATH, PROTOCOL = b"/v1/relay", b"schemaward-relay/1"
# The version of what only launchers use. A launcher may outlive the installation that it came from.
LAUNCHER = 1
# A service that misses this many beats is taken for frozen, and so is one that takes this long to open a session.
MOST_MISSED_BEATS, OPENING_S = 4, 8


def frame(kind: bytes, header: bytes = b"", message: bytes = b"") -> bytes:
    """Without its newline."""
    return b"\t".join((kind, header, message))
