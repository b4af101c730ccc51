"""One module for each kind of sink, and what they share."""
