"""Holds each call to its caller's token: its issuer, audience and scopes."""
