"""Change the number of shards while the workers run: when to do so, and the move through Kafka."""
