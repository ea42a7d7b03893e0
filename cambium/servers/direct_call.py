"""This answers a well-formed MCP `tools/call` without the SDK, which would validate and copy the reply several times.

The SDK gets every other message, and every call that is in any way unusual, so it alone words the protocol's errors.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from mcp.shared.inbound import InboundLadderRejection, classify_inbound_request
from mcp.types import PROTOCOL_VERSION_META_KEY, SERVER_INFO_META_KEY
from pydantic_core import from_json, to_json

from cambium.servers.dispatch import Served
from cambium.version import __version__

if TYPE_CHECKING:
    from cambium.tools.registry import Tool

SERVER_NAME = "cambium"

_USUAL_PARAMS = {"name", "arguments", "_meta"}
_SERVER_INFO = to_json({SERVER_INFO_META_KEY: {"name": SERVER_NAME, "version": __version__}})
_MODERN_FIELDS = b',"resultType":"complete","_meta":' + _SERVER_INFO
_RESPONSE = (
    b'{"jsonrpc":"2.0","id":%b,"result":{"content":[{"type":"text","text":%b}],"structuredContent":%b,"isError":%b%b}}'
)


class DirectCall(NamedTuple):
    """This is a request to call a tool."""

    id: int | str
    tool: "Tool"
    arguments: dict[str, Any]
    is_modern: bool  # it follows revision 2026-07-28 or later, where each request names its revision
    wants_progress: bool

    def response(self, served: Served) -> bytes:
        text, is_error = to_json(served.json.decode()), to_json("error" in served.reply)
        return _RESPONSE % (to_json(self.id), text, served.json, is_error, _MODERN_FIELDS if self.is_modern else b"")


def parsed(data: bytes) -> dict[str, Any]:
    """Return the JSON-RPC message, or an empty one if it is malformed."""
    try:
        message = from_json(data)
    except ValueError:
        return {}
    return message if isinstance(message, dict) and message.get("jsonrpc") == "2.0" else {}


def recognised(
    message: Mapping[str, Any], tools: Mapping[str, "Tool"], headers: Mapping[str, str] | None = None
) -> DirectCall | None:
    """Return the call, if the message is a usual call of one of these tools. Over HTTP, its headers must agree."""
    params = message.get("params")
    if message.get("method") != "tools/call" or not isinstance(params, dict) or not params.keys() <= _USUAL_PARAMS:
        return None
    name, arguments, meta = params.get("name"), params.get("arguments", {}), params.get("_meta", {})
    if not (isinstance(name, str) and name in tools and isinstance(arguments, dict) and isinstance(meta, dict)):
        return None
    is_modern = PROTOCOL_VERSION_META_KEY in meta
    if is_modern and isinstance(classify_inbound_request(message, headers=headers), InboundLadderRejection):
        return None
    if type(message.get("id")) not in (int, str):
        return None
    return DirectCall(message["id"], tools[name], arguments, is_modern, "progressToken" in meta)
