"""Lifelike Kessel traffic in the real wire form, for the demo, tests and benchmarks.

`simulation` mixes the routine reports of a `fleet` with scripted `incidents`. `links` makes its resources
refer to each other. `wire` encodes each change as Debezium would, and `generator` adds times, partitions,
duplicates and broken records.
"""
