"""Sources turn records into changes of resources. Start at `base.py`.

Kessel and agent sessions are built in. The others are declared in the configuration: a table's rows from
Debezium (`debezium.py`), any JSON object (`objects.py`), and reference files (`mapping.py` alone).
"""
