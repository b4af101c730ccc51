"""Carry deliveries from a shard to its sinks, in order and at least once."""
