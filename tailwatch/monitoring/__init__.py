"""Tell an operator whether the pipeline is well.

`examination` makes a `report` of this process, and `catalogue` and `exposition` turn that into metrics.
`survey` gathers the reports of all workers, and `diagnosis` says what is wrong with them. The result is the
status, and decides whether a `heartbeat` is sent. `probes` answers for this process alone.
"""
