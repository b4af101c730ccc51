"""An MCP server that is a client of the HTTP API. It needs the `mcp` extra."""
