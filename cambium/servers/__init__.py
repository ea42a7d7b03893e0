"""Serves the tools: MCP, HTTP and the review page."""
