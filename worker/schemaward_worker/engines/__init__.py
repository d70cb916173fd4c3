"""Judging a value by a plan, and explaining a failure."""
