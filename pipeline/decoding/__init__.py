"""Decode the bytes of a source record into a report of one change. Start at `decoder.py`."""
