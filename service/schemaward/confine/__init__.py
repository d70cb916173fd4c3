"""Confines a local server with Landlock and seccomp. A launcher loads this, so it imports almost nothing."""
