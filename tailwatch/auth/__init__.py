"""Authentication and authorization: who is asking, and what they may see. Start with `access`."""
