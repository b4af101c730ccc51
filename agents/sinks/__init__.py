"""Send deliveries to files, topics, webhooks and people. `dispatch/pump.py` explains how."""
