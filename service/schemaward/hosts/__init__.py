"""Hosts' configuration files: where they are, and how their servers are put behind the proxy."""
