"""The ways in: the API on the socket, a host on standard input and output, and the gateway."""
