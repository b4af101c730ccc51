"""Coverage-guided fuzzers, which pytest does not run, and the hard inputs, which it does."""
