"""Live sources for `watch` and `serve`: a broker, an OPC UA server, a database or a growing file."""
