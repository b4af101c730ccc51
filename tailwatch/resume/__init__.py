"""Whether an agent session can be resumed, and by which command. Nothing here runs one."""
