"""Statements derived from events: kept apart from the facts, traceable to them, and correctable."""
