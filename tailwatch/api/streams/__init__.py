"""Streams of server-sent events, and the work that fills them."""
