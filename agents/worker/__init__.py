"""The Faust host: the log, the changelogs and the deliveries live in Kafka."""
