"""aiokafka, set up as Tailwatch needs it."""
