"""What the worker and the embedded host share: the replica, the shards, and their sinks."""
