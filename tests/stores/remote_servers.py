"""A folder of bare repositories, served on loopback as a host would: over smart HTTP, and over ssh."""

import asyncio
import base64
import os
import shlex
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from anyio.from_thread import start_blocking_portal

WRITER, READER, PASSWORD = "writer", "reader", "correct-horse"


class _Backend(BaseHTTPRequestHandler):
    def do_GET(self):
        given = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        user, _, password = given.partition(":")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if password != PASSWORD:
            return self._answer(401, ['WWW-Authenticate: Basic realm="git"'])
        if "git-receive-pack" in self.path and user != WRITER:
            return self._answer(403, [])
        path, _, query = self.path.partition("?")
        request = {
            "GIT_PROJECT_ROOT": str(self.server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": user,
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        done = subprocess.run(["git", "http-backend"], input=body, env=os.environ | request, capture_output=True)
        head, _, content = done.stdout.partition(b"\r\n\r\n")
        return self._answer(200, head.decode().split("\r\n"), content)

    do_POST = do_GET

    def _answer(self, status, headers, content=b""):
        self.send_response(status)
        for header in (*headers, f"Content-Length: {len(content)}"):
            self.send_header(*header.split(": ", 1))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@contextmanager
def http_server(root):
    """Gives its port. Both users sign in with the one password, and only the writer may push."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Backend) as server:
        server.root = root
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


async def _run_git(session):
    program, repository = shlex.split(session.command)
    assert program in ("git-upload-pack", "git-receive-pack")
    pipe = asyncio.subprocess.PIPE
    git = await asyncio.create_subprocess_exec("git", program[4:], repository, stdin=pipe, stdout=pipe)

    async def feed():
        while data := await session.stdin.read(65536):
            git.stdin.write(data)
        git.stdin.close()

    feeding = asyncio.create_task(feed())
    while data := await git.stdout.read(65536):
        session.stdout.write(data)
    feeding.cancel()
    git.stdin.close()
    session.exit(await git.wait())


@contextmanager
def ssh_server(host_key, authorized_keys):
    """Gives its port."""
    import asyncssh

    async def listen():
        keys = {"server_host_keys": [str(host_key)], "authorized_client_keys": str(authorized_keys)}
        return await asyncssh.listen("127.0.0.1", 0, process_factory=_run_git, encoding=None, gss_host=None, **keys)

    with start_blocking_portal() as portal:
        server = portal.call(listen)
        try:
            yield server.get_port()
        finally:
            portal.call(server.close)
