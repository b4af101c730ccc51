"""Check subscriptions against sample events and expected deliveries."""
