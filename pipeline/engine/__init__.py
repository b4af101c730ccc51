"""Run many subscriptions over the same entries, and skip those that an event cannot affect."""
