"""Compile a whole plan to a program, and work out what the program costs."""
