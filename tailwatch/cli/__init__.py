"""The `tailwatch` command.

`flags/` declares each command's flags and help. It is loaded on every run, so it imports little. `commands/`
does the work, and a module there is imported only when its command runs. `support/` holds what commands
share, and `printing/` formats their results.
"""
