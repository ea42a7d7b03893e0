"""Models behind a program: the user's own command, or one run of a coding agent without its tools."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

from cambium.base.errors import CambiumError
from cambium.base.text import encodable
from cambium.llm.model import ANSWER_BYTES, Hints, NoAnswer, TimedOut, quotable

_CANNOT_RUN = (126, 127)  # as the shell has them
_POLL_SECONDS = 0.1
_ANSWER_FILE = "answer.txt"
_WIDE_AT = "\uff20"


class _Client(NamedTuple):
    title: str
    arguments: tuple[str, ...]
    files: dict[str, str]  # in its otherwise empty folder


_CLIENTS = {
    "claude": _Client(
        "Claude Code",
        (
            *("-p", "--safe-mode", "--tools", "", "--strict-mcp-config"),
            *("--no-session-persistence", "--output-format", "json"),
        ),
        {},
    ),
    "codex": _Client(
        "Codex",
        (
            *("exec", "--ephemeral", "--skip-git-repo-check", "--ignore-user-config", "-s", "read-only"),
            *("--disable", "hooks", "--disable", "shell_tool", "--disable", "apps", "--disable", "plugins"),
            *("-c", "web_search=disabled", "-o", _ANSWER_FILE, "-"),
        ),
        {},
    ),
    "gemini": _Client(
        "Gemini CLI",
        (
            *("-p", "", "-o", "json", "--skip-trust", "-e", "none"),
            *("--allowed-mcp-server-names", "__none__", "--policy", "no-tools.toml"),
        ),
        {
            "no-tools.toml": '[[rule]]\ntoolName = "*"\ndecision = "deny"\npriority = 999\n',
            ".gemini/settings.json": '{"hooksConfig": {"enabled": false}}\n',
        },
    ),
}


@dataclass(frozen=True)
class Command:
    """A command is a line for the shell, which reads the prompt on stdin and prints the answer."""

    line: str
    folder: Path | None = None  # where it runs, if not in the working folder

    @property
    def name(self) -> str:
        program = next((word for word in self.line.split() if "=" not in word), "")
        return name if re.fullmatch(r"[\w.+-]{1,30}", name := Path(program).name) else "a command"

    @property
    def destination(self) -> str:
        return f"the command `{quotable(self.line)}`"

    def answer(self, prompt: str, timeout: float, hints: Hints | None = None) -> str:
        return _output_of(["sh", "-c", self.line], prompt, timeout, self.folder, "The command")


@dataclass(frozen=True)
class Agent:
    program: str
    model: str  # empty for the agent's own choice

    @property
    def name(self) -> str:
        return f"{self.program} {self.model}".strip()

    @property
    def destination(self) -> str:
        return f"{_CLIENTS[self.program].title} (`{self.program}`), and so to the provider that it is signed in to"

    def answer(self, prompt: str, timeout: float, hints: Hints | None = None) -> str:
        if not (path := shutil.which(self.program)):
            raise CambiumError(f"{self.program} was not found on PATH. Install it, or use --command or --url.")
        client = _CLIENTS[self.program]
        arguments = [str(Path(path).absolute()), *client.arguments, *(("--model", self.model) if self.model else ())]
        with tempfile.TemporaryDirectory(prefix="cambium-enrich-") as name:
            folder = Path(name)
            for file, text in client.files.items():
                (folder / file).parent.mkdir(exist_ok=True)
                (folder / file).write_text(text, encoding="utf-8")
            # Even without tools, these clients attach a file that the prompt names as @path.
            answer = _output_of(arguments, prompt.replace("@", _WIDE_AT), timeout, folder, self.program)
            with suppress(FileNotFoundError), (folder / _ANSWER_FILE).open("rb") as written:
                answer = _text_of(written)
        return re.sub(rf"(?i){_WIDE_AT}|\\+uff20", "@", answer)  # JSON may have it escaped


def _output_of(arguments: Sequence[str], prompt: str, timeout: float, folder: Path | None, label: str) -> str:
    # Files and not pipes: a program may not read its input, or may leave a daemon that holds its output open.
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
        given.write(encodable(prompt).encode())
        given.seek(0)
        environment = {**os.environ, "CAMBIUM_HOOKS": "off", "NO_COLOR": "1"}
        with subprocess.Popen(
            arguments, stdin=given, stdout=out, stderr=errors, cwd=folder, env=environment, start_new_session=True
        ) as process:
            try:
                status = _waited_for(process, out, timeout, label)
            except BaseException:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                raise
        if status == 0:
            return _text_of(out)
        keys = [value for name, value in os.environ.items() if name.endswith(("_KEY", "_TOKEN")) and value[7:]]
        said = quotable("\n".join((_text_of(errors).strip() or _text_of(out)).splitlines()[-3:]), *keys)
        failure = CambiumError if status in _CANNOT_RUN else NoAnswer
        raise failure(f"{label} ended with status {status}{f': {said}' if said else '.'}")


def _waited_for(process: "subprocess.Popen[bytes]", out: IO[bytes], timeout: float, label: str) -> int:
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        with suppress(subprocess.TimeoutExpired):
            return process.wait(_POLL_SECONDS)
        if os.fstat(out.fileno()).st_size > ANSWER_BYTES:
            raise NoAnswer(f"{label} wrote over {ANSWER_BYTES:,} bytes, and was stopped.")
    raise TimedOut(f"{label} gave no answer in time.")


def _text_of(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read(ANSWER_BYTES).decode(errors="replace")
