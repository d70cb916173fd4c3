"""Joins a relay, a pair of transports and the gate."""
