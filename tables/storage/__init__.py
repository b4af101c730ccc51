"""RocksDB tables, their changelogs in Kafka, and the version of what is stored."""
