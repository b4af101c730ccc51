"""The files that an operator writes: the configuration and the policy."""
