"""The pure core: no I/O, no async, no clock. Records go in; entries and deliveries come out."""
