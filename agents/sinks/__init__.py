"""Where deliveries are sent."""
