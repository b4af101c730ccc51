"""From the bytes of a record to a report of one change."""
