"""The entries of the ordered log, and how the core reads them."""
