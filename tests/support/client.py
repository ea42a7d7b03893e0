"""A real MCP client that tests can call without being async."""

import json
from contextlib import ExitStack

from anyio.from_thread import start_blocking_portal
from mcp import Client


class McpClient:
    def __init__(self, server, **options):
        """`server` is StdioServerParameters or a URL."""
        self._stack = ExitStack()
        self._portal = self._stack.enter_context(start_blocking_portal())
        try:
            self.client = self._stack.enter_context(self._portal.wrap_async_context_manager(Client(server, **options)))
        except BaseException:
            self._stack.close()
            raise

    def call(self, tool, /, on_progress=None, **arguments):
        """The reply, which must be the same as text and as structured content. A failure has the key `error`."""
        result = self._portal.call(lambda: self.client.call_tool(tool, arguments, progress_callback=on_progress))
        assert json.loads(result.content[0].text) == result.structured_content
        assert bool(result.is_error) == ("error" in result.structured_content)
        return result.structured_content

    def tools(self):
        return self._portal.call(self.client.list_tools).tools

    def close(self):
        self._stack.close()
