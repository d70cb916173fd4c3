"""One handler for each method that is checked. `methods.py` has the table."""
