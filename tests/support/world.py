"""Real git repositories in a scratch folder, and the three ways to use Cambium on them."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from mcp import StdioServerParameters

from cambium import Cambium
from tests.support.client import McpClient

SAMPLES = Path(__file__).parent.parent / "samples"
BIN = Path(sys.executable).parent


def git(folder, *arguments, check=True):
    done = subprocess.run(["git", *map(str, arguments)], cwd=folder, capture_output=True, encoding="utf-8")
    assert done.returncode == 0 or not check, done.stderr
    return done.stdout.strip()


def local_file(clone):
    return clone / ".cambium" / "knowledge.json"


def local_items(clone):
    path = local_file(clone)
    return {item["id"]: item for item in json.loads(path.read_bytes())["items"]} if path.exists() else {}


def write_local(clone, items):
    """Edit the local store by hand: in place, and with no lock."""
    local_file(clone).parent.mkdir(exist_ok=True)
    local_file(clone).write_text(json.dumps({"items": items}, indent=2), encoding="utf-8")


def remote_items(remote, branch="cambium"):
    text = git(remote, "show", f"{branch}:knowledge.json", check=False)
    return {item["id"]: item for item in json.loads(text)["items"]} if text else {}


def ids(hits):
    return [hit["id"] for hit in hits]


class World:
    """Settings are given by variable name, as keyword arguments. There is no model unless a test names one."""

    def __init__(self, folder):
        self.folder = folder
        self.cleanup = ExitStack()

    def remote(self, name="billing", branch="main", *, empty=False):
        """A bare repository, with one commit unless `empty`."""
        path = self.folder / "remotes" / f"{name}.git"
        git(self.folder, "init", "--quiet", "--bare", "--template=", "--initial-branch", branch, path)
        (path / "hooks").mkdir()
        if not empty:
            self.commit_to(path, branch, {"README.md": f"# {name}\n"})
        return path

    def clone(self, remote, path=None, *options):
        """By default in a folder with the remote's name; `path` is relative to the world."""
        target = self.folder / (path or remote.stem)
        git(self.folder, "clone", "--quiet", *options, remote.as_uri(), target)
        return target

    def project(self, name="billing"):
        """A repository with no remote."""
        git(self.folder, "init", "--quiet", "--initial-branch", "main", name)
        return self.folder / name

    def commit_to(self, remote, branch, contents, message="Edit by hand"):
        """Commit files (text or bytes, by name) straight onto a bare repository's branch."""
        parent = git(remote, "rev-parse", "--quiet", "--verify", f"refs/heads/{branch}", check=False)

        def data(value):
            raw = value.encode() if isinstance(value, str) else value
            return b"data %d\n%s\n" % (len(raw), raw)

        stream = f"commit refs/heads/{branch}\ncommitter Test <test@example.com> now\n".encode() + data(message)
        stream += f"from {parent}\n".encode() if parent else b""
        stream += b"".join(f"M 100644 inline {name}\n".encode() + data(value) for name, value in contents.items())
        subprocess.run(["git", "fast-import", "--quiet", "--date-format=now"], cwd=remote, input=stream, check=True)

    def environment(self, **settings):
        return {**os.environ, **{name: str(value) for name, value in settings.items()}}

    def open(self, clone, **settings):
        """The library, in this process. A failure raises CambiumError."""
        return self.cleanup.enter_context(Cambium(clone, {name: str(value) for name, value in settings.items()}))

    def serve(self, clone, mode="auto", **settings):
        """A server process, through a real client over stdio."""
        server = StdioServerParameters(command=str(BIN / "cambium-mcp"), cwd=clone, env=self.environment(**settings))
        client = McpClient(server, mode=mode)
        self.cleanup.callback(client.close)
        return client

    def cli(self, clone, *arguments, stdin=None, **settings):
        return subprocess.run(
            [BIN / "cambium", *map(str, arguments)],
            cwd=clone,
            env=self.environment(**settings),
            input=stdin or "",
            capture_output=True,
            encoding="utf-8",
            timeout=240,
        )
