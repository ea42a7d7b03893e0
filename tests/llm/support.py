"""A model server on loopback."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def completion(text, finish_reason="stop"):
    return 200, {"choices": [{"message": {"role": "assistant", "content": text}, "finish_reason": finish_reason}]}


class ModelServer(ThreadingHTTPServer):
    """`reply` gives a prompt's answer, or a status, a body and perhaps headers, or None to drop the connection."""

    request_queue_size = 64

    def __init__(self, reply):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.reply = reply
        self.requests = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *failure):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = body["messages"][0]["content"]
        self.server.requests.append(body | {"prompt": prompt, "path": self.path, "key": self.headers["Authorization"]})
        if (reply := self.server.reply(prompt)) is None:
            return
        status, sent, *given = completion(reply) if isinstance(reply, str) else reply
        data = json.dumps(sent).encode()
        headers = given[0] if given else {"Retry-After": 0, "Location": "/elsewhere"}
        with suppress(ConnectionError):  # the client may have given up
            self.send_response(status)
            for name, value in {"Content-Length": len(data), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *arguments):
        pass
