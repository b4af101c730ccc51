"""The replica: the stored log, the resources and insights that it leads to, and their indexes."""
