"""All that runs and does I/O: the Faust worker, the embedded host, sinks and the command line."""
