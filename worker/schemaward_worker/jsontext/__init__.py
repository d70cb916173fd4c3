"""Reading JSON text, in a worker or in the proxy."""
