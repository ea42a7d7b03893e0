"""This is a scratch repository that is written through git fast-import, and asked through the product's own recall."""

import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.scratch import Scratch, scratch_project
from cambium.following.sources import FILE_NAME
from cambium.runtime.call import Call

_START = 1_700_000_000


@dataclass(frozen=True)
class Commit:
    message: str
    files: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Repository:
    scratch: Scratch

    @property
    def call(self) -> Call:
        return Call(self.scratch.session)

    @property
    def root(self) -> Path:
        return self.call.space.home.path.parent

    def follow(self, *, history: bool) -> None:
        text = f'[sources]\ndocs = ["*.md", "*.mdx", "*.rst"]\nhistory = {str(history).lower()}\n'
        (self.root / FILE_NAME).write_text(text, encoding="utf-8")

    def check_out(self, branch: str, commits: Iterable[Commit], parent: str = "") -> None:
        """Make a branch of these commits, and check it out."""
        stream = []
        for number, commit in enumerate(commits):
            stream += [f"commit refs/heads/{branch}\ncommitter A <a@example.com> {_START + number} +0000\n".encode()]
            stream += [
                _data(commit.message),
                f"from refs/heads/{parent}^0\n".encode() if parent and not number else b"",
            ]
            stream += [f"M 100644 inline {path}\n".encode() + _data(text) for path, text in commit.files.items()]
        subprocess.run(["git", "fast-import", "--quiet", "--force"], cwd=self.root, input=b"".join(stream), check=True)
        subprocess.run(["git", "symbolic-ref", "HEAD", f"refs/heads/{branch}"], cwd=self.root, check=True)
        subprocess.run(["git", "reset", "--quiet", "--hard"], cwd=self.root, check=True)


@contextmanager
def scratch_repository(model: str, vectors: Path) -> Iterator[Repository]:
    with scratch_project(model, vectors, CAMBIUM_SYNC_SECONDS="3600") as scratch:
        yield Repository(scratch)


def _data(text: str) -> bytes:
    data = text.encode()
    return b"data %d\n%s\n" % (len(data), data)
