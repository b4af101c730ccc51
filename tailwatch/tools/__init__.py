"""Tools for trying and testing rules: the demo, generated traffic and rule tests."""
