"""Lifelike Kessel traffic in the real wire form, for the demo, tests and benchmarks."""
