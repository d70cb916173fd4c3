"""Whether one plan takes all that another does. Structure proves that it does, and a value proves that it does not."""
