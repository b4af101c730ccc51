"""The noninterference probes of the routes for pauses. See probes.py."""
