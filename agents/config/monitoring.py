"""The `[metrics]` and `[log]` tables."""

from agents.config.document import Table


class Metrics(Table):
    pass


class Log(Table):
    pass
