"""A model server on loopback that plays back a list of turns, in the wire format of each client."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class ToolCall(NamedTuple):
    name: str
    arguments: dict
    namespace: str = ""


class ScriptedModel(ThreadingHTTPServer):
    """A turn is a ToolCall, or a text that ends the agent's work. It is also the clients' proxy, which refuses all."""

    def __init__(self, turns):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.turns = turns
        self.requests = []  # one for each turn; a client's side requests, such as for a title, offer no tools
        self.refused = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def turn_for(self, request):
        if not request.get("tools"):
            return "{}"
        self.requests.append(request)
        return self.turns[min(len(self.requests), len(self.turns)) - 1]


class _Handler(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.server.refused.append(self.path)
        self.send_error(403)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        route = self.path.partition("?")[0].rpartition("/")[2].rpartition(":")[2]
        if route in _STREAMS:
            turn = self.server.turn_for(request)
            events = _STREAMS[route](turn, f"call_{len(self.server.requests)}")
            lines = (f"event: {event['type']}\n" if "type" in event else "" for event in events)
            body = "".join(f"{line}data: {json.dumps(event)}\n\n" for line, event in zip(lines, events, strict=True))
            self._send("text/event-stream", body + ("data: [DONE]\n\n" if route == "completions" else ""))
        else:  # counts of tokens, and Gemini's side requests
            self._send("application/json", json.dumps({"input_tokens": 1, "totalTokens": 1, **_gemini("{}", "")[0]}))

    def _send(self, kind, body):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body.encode())))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass


def _anthropic(turn, call_id):
    if isinstance(turn, str):
        block, delta, reason = {"type": "text", "text": ""}, {"type": "text_delta", "text": turn}, "end_turn"
    else:
        block, reason = {"type": "tool_use", "id": call_id, "name": turn.name, "input": {}}, "tool_use"
        delta = {"type": "input_json_delta", "partial_json": json.dumps(turn.arguments)}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{call_id}", "type": "message", "role": "assistant", "model": "scripted", "content": []}
    return [
        {"type": "message_start", "message": message | {"usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
        {"type": "message_stop"},
    ]


def _responses(turn, call_id):
    if isinstance(turn, str):
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": turn}]}
    else:
        item = {"type": "function_call", "call_id": call_id, "name": turn.name, "arguments": json.dumps(turn.arguments)}
        item |= {"namespace": turn.namespace} if turn.namespace else {}
    return [
        {"type": "response.created", "response": {"id": call_id}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": call_id}},
    ]


def _gemini(turn, call_id):
    part = {"text": turn} if isinstance(turn, str) else {"functionCall": {"name": turn.name, "args": turn.arguments}}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


def _chat(turn, call_id):
    if isinstance(turn, str):
        delta, reason = {"content": turn}, "stop"
    else:
        function = {"name": turn.name, "arguments": json.dumps(turn.arguments)}
        delta = {"tool_calls": [{"index": 0, "id": call_id, "type": "function", "function": function}]}
        reason = "tool_calls"
    choice = {"index": 0, "delta": {"role": "assistant", **delta}, "finish_reason": reason}
    return [{"id": call_id, "object": "chat.completion.chunk", "model": "scripted", "choices": [choice]}]


_STREAMS = {"messages": _anthropic, "responses": _responses, "streamGenerateContent": _gemini, "completions": _chat}
