"""Format the results of commands."""
