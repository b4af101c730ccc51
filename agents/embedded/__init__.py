"""The product in one process, without Kafka."""
