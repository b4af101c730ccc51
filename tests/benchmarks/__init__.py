"""Speed and memory, measured on runs whose answers are checked. docs/benchmark.md gives the method."""
