"""One operator for each shape of query. They see only what their principal may see."""
