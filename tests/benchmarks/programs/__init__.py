"""What runs in the measured processes. They import nothing else of the benchmark."""
