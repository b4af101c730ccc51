"""Change the number of shards of stored data: level the shards, and then move their keys."""
