"""Turn records and commands into entries of the log."""
