"""The noninterference probes of the routes for diff. See probes.py."""
