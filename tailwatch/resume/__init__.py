"""Find out whether an agent session can be resumed, and by which command. Nothing here runs a command.

`trace` learns the runtime and its native session id from the session's events. `native` then has that
runtime's adapter look for the session on this machine, under the runtime's folder, which is called its root.
"""
