"""The MCP server over HTTP, for bots and for teams."""
