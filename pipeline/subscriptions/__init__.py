"""One running subscription, whether it is durable or ad hoc."""
