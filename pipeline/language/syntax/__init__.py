"""From query text to a plan, and back."""
