"""The query language. Each folder imports only from those listed before it.

1. `syntax` parses query text to a plan, which is a tree, and prints a plan as text.
2. `json_plan` reads and writes the same tree as JSON.
3. `expressions` checks the types of an expression, and compiles it to a function of one row.
4. `programs` compiles a whole plan to the `Program` that an operator runs, and explains it.
5. `warnings` compares what a program assumes about the data with the data itself.
"""
