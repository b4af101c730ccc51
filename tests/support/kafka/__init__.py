"""Apache Kafka on the installed Java, for machines without Docker."""
