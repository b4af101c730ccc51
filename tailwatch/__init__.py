"""Live, access-controlled subscriptions over a stream of changes.

Applications use `tailwatch.client`. `pipeline`, `tables` and `agents` are links to the folders of those names
at the top of the repository.
"""
