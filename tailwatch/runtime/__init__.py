"""Small tools for the code that does I/O: the wall clock, signals, backoff and the scheduler."""
