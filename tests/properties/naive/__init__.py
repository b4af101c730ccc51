"""The query language as its reference states it: slow, stateless, and sharing no evaluation code.

It takes the parser's plan and nothing else from the product, and assumes that the query is legal.
"""
