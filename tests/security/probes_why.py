"""The noninterference probes of the routes for why. See probes.py."""
