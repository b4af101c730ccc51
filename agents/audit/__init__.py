"""The append-only record of who asked what."""
