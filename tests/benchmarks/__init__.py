"""Speed and memory, measured on runs whose answers are checked. See docs/operations/performance.md."""
