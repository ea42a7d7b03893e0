"""This runs a program as a model, with the prompt on its standard input."""

import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from cambium.base.errors import CambiumError
from cambium.base.text import encodable
from cambium.llm.model import ANSWER_BYTES, Hints, NoAnswer, TimedOut, quotable

_CANNOT_RUN = (126, 127)  # as the shell has them
_POLL_SECONDS = 0.1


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
        return output_of(["sh", "-c", self.line], prompt, timeout, self.folder, "The command", {})


def output_of(
    arguments: Sequence[str],
    prompt: str,
    timeout: float,
    folder: Path | None,
    label: str,
    settings: Mapping[str, str],
    most_bytes: int = ANSWER_BYTES,
) -> str:
    """Run a program on a prompt, with `settings` added to its environment. If it hangs, stop all that it started."""
    # Files and not pipes: a program may not read its input, or may leave a daemon that holds its output open.
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
        given.write(encodable(prompt).encode())
        given.seek(0)
        environment = {**os.environ, **settings, "CAMBIUM_HOOKS": "off", "NO_COLOR": "1"}
        with subprocess.Popen(
            arguments, stdin=given, stdout=out, stderr=errors, cwd=folder, env=environment, start_new_session=True
        ) as process:
            try:
                status = _waited_for(process, out, timeout, label, most_bytes)
            except BaseException:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                raise
        if status == 0:
            return text_of(out, most_bytes)
        keys = [value for name, value in os.environ.items() if name.endswith(("_KEY", "_TOKEN")) and value[7:]]
        said = quotable("\n".join((text_of(errors).strip() or text_of(out)).splitlines()[-3:]), *keys)
        failure = CambiumError if status in _CANNOT_RUN else NoAnswer
        raise failure(f"{label} ended with status {status}{f': {said}' if said else '.'}")


def _waited_for(process: "subprocess.Popen[bytes]", out: IO[bytes], timeout: float, label: str, most_bytes: int) -> int:
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        with suppress(subprocess.TimeoutExpired):
            return process.wait(_POLL_SECONDS)
        if os.fstat(out.fileno()).st_size > most_bytes:
            raise NoAnswer(f"{label} wrote over {most_bytes:,} bytes, and was stopped.")
    raise TimedOut(f"{label} gave no answer in time.")


def text_of(file: IO[bytes], most_bytes: int = ANSWER_BYTES) -> str:
    file.seek(0)
    return file.read(most_bytes).decode(errors="replace")
