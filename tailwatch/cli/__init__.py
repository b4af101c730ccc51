"""The `tailwatch` command.

`flags/` declares each command's flags and help, and makes the call that runs it. It is loaded on every run,
so it imports little. Work that takes more than a call or two is in `commands/`, whose modules are imported
only when their command runs. `support/` holds what commands share, and `printing/` formats their results.
"""
