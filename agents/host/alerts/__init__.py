"""What is firing, read from the running views and their deliveries. Start with `firing`."""
