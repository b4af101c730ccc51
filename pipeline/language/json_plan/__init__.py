"""Read and write a plan as JSON."""
