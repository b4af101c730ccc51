"""Where operators keep their state."""
