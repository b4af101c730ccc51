"""The durable subscriptions of one shard."""
