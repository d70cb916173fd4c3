"""A session between one host and one server, and a handler for each method that is checked."""
