"""The calls that the gate takes and the answers that it gives, whichever door they pass."""
