"""The least that an MCP server can be: the yardstick for start-up and for a tool call."""

from mcp.server.mcpserver import MCPServer

server = MCPServer("empty", log_level="ERROR")


@server.tool(structured_output=False)
def nothing(query: str) -> str:
    return ""


if __name__ == "__main__":
    server.run()
