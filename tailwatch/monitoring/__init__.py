"""What tells an operator that the pipeline is well: metrics, probes, the status and the heartbeat."""
