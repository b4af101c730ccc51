"""A shard's duty, and the standby copies that let a worker take a shard over quickly."""
