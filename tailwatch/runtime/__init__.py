"""Small tools for code that runs on an event loop: the wall clock, signals and backoff."""
