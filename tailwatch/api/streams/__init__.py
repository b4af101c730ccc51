"""Answers that go on: server-sent events, and the work that fills them."""
