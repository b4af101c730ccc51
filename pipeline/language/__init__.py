"""The query language: from text to a plan, and from a plan to a checked program."""
