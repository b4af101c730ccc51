"""Run a shard, read its deliveries, and remove what it no longer needs."""
