"""This package serves the tools: over MCP, HTTP and the review page."""
