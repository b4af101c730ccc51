"""Queries that last as long as their reader: ad-hoc streams and one-off queries."""
