"""Compile a whole plan to a program, and say what it costs."""
