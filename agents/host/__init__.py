"""What the worker and the embedded host share: the replica, the sequencer's writer, and running shards."""
