"""The HTTP door to the gate."""
