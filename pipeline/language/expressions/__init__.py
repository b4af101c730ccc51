"""Check the types of an expression, and compile it to a function of one row."""
