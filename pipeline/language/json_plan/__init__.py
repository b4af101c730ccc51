"""A plan as JSON."""
