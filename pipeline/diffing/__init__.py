"""Work out what a change of rules would do, without making it."""
