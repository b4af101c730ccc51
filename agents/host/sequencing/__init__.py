"""The part of the sequencer that both hosts share."""
