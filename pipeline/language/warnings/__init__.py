"""Find rules that cannot fire on the data that has been seen."""
