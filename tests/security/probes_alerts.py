"""The noninterference probes of the routes for alerts. See probes.py."""
