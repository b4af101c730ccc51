"""Tools for writing and trying rules: the demo, generated traffic, rule tests and JSON Schemas."""
