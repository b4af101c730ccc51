"""Files of events, in every form that people save them, read as records."""
