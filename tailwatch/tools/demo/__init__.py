"""The configuration, the traffic and the simulated users of `tailwatch demo`."""
