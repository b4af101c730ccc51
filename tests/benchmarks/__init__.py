"""Speed and memory, measured on runs whose answers are checked. docs/performance.md gives the method."""
