"""What lookups and `age` cost. `on_workers` runs from Kafka to Kafka, and `in_process` runs the core."""
