"""Runs the relay for a launcher or a guard that hands its streams over. docs/reference/handover.md has the protocol."""
