"""A worker as a process: its start, its confinement and its loop."""
