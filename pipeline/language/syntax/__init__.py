"""The plan, and how it is parsed from query text and printed as text."""
