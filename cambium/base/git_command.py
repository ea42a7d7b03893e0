"""This runs git and gh with a time-out, without prompts, and unaffected by the user's git variables and settings."""

import atexit
import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cambium.base.errors import CambiumError
from cambium_system.background import Stopped, checkpoint

OLDEST_GIT = (2, 31)  # for `rev-parse --path-format`

_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "GH_PROMPT_DISABLED": "1",
    "GH_NO_UPDATE_NOTIFIER": "1",
    "GH_FORCE_TTY": "",  # these two would put colour codes into gh's JSON
    "CLICOLOR_FORCE": "0",
}
# Git sets these for its hooks. Inherited, they would point our commands at another repository or index.
_REDIRECTS = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_NAMESPACE",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
    "GH_REPO",
    # These would change what a path or a diff means.
    *(f"GIT_{style}_PATHSPECS" for style in ("LITERAL", "GLOB", "NOGLOB", "ICASE")),
    "GIT_DIFF_OPTS",
    "GIT_EXTERNAL_DIFF",
)
# A user's values for these would change what our commands match, print or send. Settings for access stay theirs.
_FIXED_SETTINGS = {
    "grep.patternType": "basic",
    "i18n.commitEncoding": "UTF-8",
    "i18n.logOutputEncoding": "UTF-8",
    "log.showRoot": "true",
    "status.showUntrackedFiles": "normal",
    "push.pushOption": "",
    "diff.algorithm": "myers",
    "diff.renames": "true",
    "diff.interHunkContext": "0",
    "diff.orderFile": os.devnull,
    **dict.fromkeys(("log.follow", "log.showSignature", "grep.lineNumber", "grep.column", "grep.fullName"), "false"),
    **dict.fromkeys(("diff.noPrefix", "diff.mnemonicPrefix", "diff.relative", "submodule.recurse"), "false"),
    **dict.fromkeys(("color.ui", "color.diff", "color.grep", "color.status", "color.branch"), "false"),
}
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+@")
_CHECK_SECONDS = 0.05
_running: set[int] = set()  # process groups
_exiting = threading.Event()


class GitError(CambiumError):
    """Git failed, and the message carries its reason."""


class GitTimeoutError(GitError):
    """Git gave no answer in time, so asking again at once would only cost the same wait."""


@dataclass(frozen=True)
class Outcome:
    status: int
    stdout: bytes
    stderr: str
    timed_out: bool = False

    @property
    def ok(self) -> bool:
        return self.status == 0

    def error(self, message: str = "") -> GitError:
        return (GitTimeoutError if self.timed_out else GitError)(message or self.reason)

    @property
    def text(self) -> str:
        return os.fsdecode(self.stdout).strip()

    @property
    def reason(self) -> str:
        lines = [line.strip() for line in self.stderr.splitlines() if line.strip() and not line.startswith("hint:")]
        ending = signal.strsignal(-self.status) if self.status < 0 else None
        return (
            _URL_CREDENTIALS.sub("", " ".join(lines))[:600].removesuffix(".") or ending or f"exit status {self.status}"
        )


@dataclass(frozen=True)
class Git:
    folder: Path
    timeout: float

    def __call__(self, *arguments: str, stdin: bytes | None = None, env: Mapping[str, str] | None = None) -> str:
        """Return the output of a command that must succeed."""
        return self.checked(*arguments, stdin=stdin, env=env).text

    def checked(self, *arguments: str, stdin: bytes | None = None, env: Mapping[str, str] | None = None) -> Outcome:
        outcome = self.attempt(*arguments, stdin=stdin, env=env)
        if not outcome.ok:
            raise outcome.error(f"git {arguments[0]} failed in {self.folder}: {outcome.reason}")
        return outcome

    def attempt(
        self,
        *arguments: str,
        stdin: bytes | None = None,
        env: Mapping[str, str] | None = None,
        program: str = "git",
        settings: Mapping[str, str] | None = None,
    ) -> Outcome:
        """Run a command, with `settings` overriding git's configuration. A time-out has a negative status."""
        try:
            import git  # late, since it costs the handshake a tenth of a second
        except ImportError as error:
            raise GitError("git was not found. Install it and put it on PATH.") from error

        if not self.folder.is_dir():  # GitPython would run the command in the working folder instead
            return Outcome(128, b"", f"{self.folder} is not a folder")
        checkpoint()
        _end_thread_if_exiting()
        inherited = os.environ.keys() - (env or {}).keys()
        unset = [word for name in _REDIRECTS if name in inherited for word in ("-u", name)]
        try:
            started = git.Git(self.folder).execute(
                [*(["env", *unset] if unset else []), program, *arguments],
                istream=None if stdin is None else subprocess.PIPE,
                as_process=True,
                env=_environment(settings or {}) | dict(env or {}),
                start_new_session=True,  # ssh gets no terminal to ask on, and the whole group can be stopped
            )
        except git.GitCommandNotFound:
            return Outcome(127, b"", f"{program} was not found on PATH")
        assert started.proc is not None
        with started.proc as process:
            _running.add(process.pid)
            try:
                stdout, stderr = _communicate(process, stdin, self.timeout)
            except subprocess.TimeoutExpired:
                _stop_group(process)
                reason = f"{program} timed out after {self.timeout:g} seconds (CAMBIUM_GIT_TIMEOUT)"
                return Outcome(-signal.SIGKILL, b"", reason, timed_out=True)
            except (KeyboardInterrupt, Stopped):  # in a session of its own, git does not see the terminal's signal
                _stop_group(process)
                raise
            finally:
                _running.discard(process.pid)
        _end_thread_if_exiting()
        return Outcome(process.returncode, stdout, stderr.decode(errors="replace"))

    def resolve(self, revision: str) -> str:
        """Return the object that a revision names, or "" if there is none."""
        return self._ask("rev-parse", "--quiet", "--verify", "--end-of-options", revision).text

    def contains(self, tip: str, commit: str) -> bool:
        return bool(tip) and self._ask("merge-base", "--is-ancestor", commit, tip).ok

    def fork_point(self, first: str, *others: str) -> str:
        """Return the newest commit that `first` shares with any of the others, or "" if this clone knows none."""
        return self._ask("merge-base", first, *filter(None, others)).text if first and any(others) else ""

    def _ask(self, *arguments: str) -> Outcome:
        """Run a command that says no by failing. If it is killed, raise, so that this does not pass for a no."""
        outcome = self.attempt(*arguments)
        if outcome.status < 0:
            raise outcome.error(f"git {arguments[0]} failed in {self.folder}: {outcome.reason}")
        return outcome


def _environment(settings: Mapping[str, str]) -> dict[str, str]:
    # A helper that the user set is kept. An empty one stops git from falling back on a dialog.
    variables = {"GIT_ASKPASS": os.environ.get("GIT_ASKPASS", ""), **_NO_PROMPTS}
    # This is how git hands `-c` on, so it outranks every file, and follows what a calling git has put there.
    fixed = (
        "'{}'".format(f"{name}={value}".replace("'", r"'\''"))
        for name, value in {**_FIXED_SETTINGS, **settings}.items()
    )
    return variables | {
        "GIT_CONFIG_PARAMETERS": " ".join([os.environ.get("GIT_CONFIG_PARAMETERS", ""), *fixed]).strip()
    }


def _communicate(process: "subprocess.Popen[bytes]", stdin: bytes | None, timeout: float) -> tuple[bytes, bytes]:
    deadline = time.monotonic() + timeout
    # Python cannot go on sending input after a time-out; the commands that wait on a remote take none.
    while stdin is None and deadline - time.monotonic() > _CHECK_SECONDS:
        with suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=_CHECK_SECONDS)
        checkpoint()
    return process.communicate(stdin, timeout=max(deadline - time.monotonic(), _CHECK_SECONDS))


@atexit.register
def stop_running() -> None:
    """Stop the commands that are running, since nothing would enforce their time-out once this process ends."""
    _exiting.set()
    for group in list(_running):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGTERM)


def _end_thread_if_exiting() -> None:
    # A command that we stopped ourselves must not be recorded as the remote's failure.
    if _exiting.is_set() and threading.current_thread().daemon:
        raise SystemExit


def _stop_group(process: "subprocess.Popen[bytes]") -> None:
    # Asked first, git removes its lock files.
    with suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGTERM)
        process.wait(0.5)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
