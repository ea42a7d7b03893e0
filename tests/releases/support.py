"""Runs the code of a release, or of this checkout, in other processes.

To use the `released` fixture in another folder, import it into that folder's conftest.py.
"""

import io
import json
import os
import subprocess
import sys
import tarfile
import tomllib
from functools import cache
from pathlib import Path

import pytest

from cambium import CambiumError

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
RELEASES = sorted(path.parent.name for path in HERE.glob("*/surface.json"))


def recorded(release, name):
    return json.loads((HERE / release / f"{name}.json").read_bytes())


def lost(old, new, path=""):
    """The paths of the values in `old` that `new` lacks or has changed. Additions are no loss."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [
            line
            for key in old
            for line in (lost(old[key], new[key], f"{path}/{key}") if key in new else [f"{path}/{key} is gone"])
        ]
    if isinstance(old, list) and isinstance(new, list) and len(old) <= len(new):
        return [line for index, value in enumerate(old) for line in lost(value, new[index], f"{path}/{index}")]
    return [] if old == new else [f"{path} was {old!r}, and is {new!r}"]


class Code:
    """A source tree, run by this interpreter ahead of whatever is installed."""

    def __init__(self, root):
        self.root = root.resolve()
        self.scripts = tomllib.loads((root / "pyproject.toml").read_text(encoding="utf-8"))["project"]["scripts"]

    @classmethod
    def unpack(cls, commit, folder):
        archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True, check=True).stdout
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extraction_filter = getattr(tarfile, "data_filter", None)  # early 3.11 has no filters
            files.extractall(folder)
        return cls(folder)

    def environment(self, **settings):
        path = os.pathsep.join(str(self.root / part) for part in ("", "index", "models", "system"))
        # With bytecode, only the first process pays for compiling.
        fixed = {"PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": "", "OPENBLAS_NUM_THREADS": "1"}
        return {**os.environ, **fixed, **{name: str(value) for name, value in settings.items()}}

    def script(self, name):
        """The arguments that make Python do what the installed script does."""
        module, function = self.scripts[name].split(":")
        return ["-c", f"import sys; from {module} import {function}; sys.exit({function}())"]

    def start(self, folder, *arguments, stderr=None, **settings):
        command, environment = [sys.executable, "-P", *map(str, arguments)], self.environment(**settings)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": stderr}
        return subprocess.Popen(command, cwd=folder, env=environment, encoding="utf-8", **pipes)

    def run(self, folder, *arguments, **settings):
        with self.start(folder, *arguments, stderr=subprocess.PIPE, **settings) as process:
            try:
                output, errors = process.communicate(timeout=1200)  # it may have to compile a model
            finally:
                process.kill()
        return subprocess.CompletedProcess(arguments, process.returncode, output, errors)

    def cli(self, folder, *arguments, **settings):
        return self.run(folder, *self.script("cambium"), *arguments, **settings)


class Runner:
    """One version of Cambium, with one long-lived process for each clone."""

    def __init__(self, code):
        self.code = code
        self._processes = {}
        self._settings = {}

    def configure(self, clone, **settings):
        """Settings by variable name, for the calls that follow. Others come from the environment at the first call."""
        self._settings[clone] = {name: str(value) for name, value in settings.items()}

    def call(self, clone, tool, /, **arguments):
        """The tool's reply. A failure raises CambiumError, as the library does."""
        reply = self.ask(clone, "call", tool, arguments, self._settings.get(clone, {}))
        if "error" in reply:
            raise CambiumError(reply["error"])
        return reply

    def printed(self, clone, *arguments):
        """The output of a `cambium` command that must succeed. It does not see what `configure` was given."""
        done = self.ask(clone, "printed", self.code.scripts["cambium"], arguments)
        assert done["code"] == 0, (arguments, done)
        return done["output"]

    def close(self, clone):
        """Close the library, which writes its recall counts. The next call opens it again, in the same process."""
        self.ask(clone, "close")

    def kill(self, clone):
        """End the process as a crash would, which leaves recall counts in the journal."""
        with self._processes.pop(clone) as process:
            process.kill()

    def ask(self, clone, *request):
        if clone not in self._processes:
            self._processes[clone] = self.code.start(clone, HERE / "worker.py", TYPER_USE_RICH=0)
            # Otherwise the installed code might be compared with itself.
            assert Path(self.ask(clone, "file")).is_relative_to(self.code.root)
        process = self._processes[clone]
        print(json.dumps(request), file=process.stdin, flush=True)
        line = process.stdout.readline()
        assert line, f"The process ended during {request}; its standard error says why."
        return json.loads(line)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        while self._processes:
            with self._processes.popitem()[1] as process:
                try:
                    process.communicate(timeout=60)
                finally:
                    process.kill()


@cache
def _unpacked(release, session_folder):
    commit = recorded(release, "release")["commit"]
    if subprocess.run(["git", "cat-file", "-e", f"{commit}^{{commit}}"], cwd=ROOT, capture_output=True).returncode:
        pytest.skip(f"Release {release} is not in this clone's history. In a shallow one, run `git fetch --unshallow`.")
    return Code.unpack(commit, session_folder / f"release-{release}")


@pytest.fixture(params=RELEASES)
def released(request, world, tmp_path_factory):
    """Each release's own code, in the test's world: `released.call(clone, tool, **arguments)`."""
    return world.cleanup.enter_context(Runner(_unpacked(request.param, tmp_path_factory.getbasetemp())))
