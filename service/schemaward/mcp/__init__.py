"""The relay's protocol logic: events in, actions out, and no I/O."""
