"""What a subscription gives to its readers."""
