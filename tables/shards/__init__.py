"""What a shard stores: checkpoints, deliveries, and each sink's progress."""
