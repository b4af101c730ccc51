"""The HTTP API, which is the same on both hosts."""
