"""The sequencer's duty: read the sources and the commands, and commit batches to Kafka."""
