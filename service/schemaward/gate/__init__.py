"""The one place that decides, and what it remembers of each server."""
