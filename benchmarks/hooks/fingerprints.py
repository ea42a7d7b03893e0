"""This measures whether a failure is recognised, on real programs' output.

Each command of commands.jsonl is run twice, in other folders and with other numbers and ports. A model wrote the
commands and their notes after the rules of fingerprints were fixed, so do not tune those rules on them.
"""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks import datasets
from benchmarks.hooks.replay import HERE, Counted, failure, injected
from benchmarks.scratch import Scratch
from cambium.notes import fingerprint
from cambium.runtime.call import Call
from cambium.tools import run

_PROGRAMS = {"python": "sh", "pytest": "sh", "shell": "bash"}  # any other tool is its own program
_OTHER_NOTES = 3


class Case(NamedTuple):
    tool: str
    note: str
    first: str
    again: str


def measure(scratch: Scratch) -> Counted:
    cases = list(_cases())
    yield from _recognition(scratch, cases)
    yield from _attachment(scratch, cases)


def _cases() -> Iterator[Case]:
    for row in datasets.rows(HERE / "commands.jsonl"):
        if shutil.which(_PROGRAMS.get(row["tool"], row["tool"])):
            outputs = _output(row["command"], "alice/shop", 3), _output(row["command"], "ci/builds-7/checkout", 14)
            yield Case(row["tool"], row["note"], *outputs)


def _output(command: str, place: str, number: int) -> str:
    with tempfile.TemporaryDirectory() as home, socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))  # it never listens, so it refuses connections and cannot be bound again
        (folder := Path(home, place)).mkdir(parents=True)
        command = command.replace("{n}", str(number)).replace("{port}", str(taken.getsockname()[1]))
        environment = {"HOME": home, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        done = subprocess.run(
            ["sh", "-c", command], cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
    assert done.returncode, command
    return done.stdout.decode(errors="replace")


def _recognition(scratch: Scratch, cases: list[Case]) -> Counted:
    """Give each note its error outright, and then meet that failure and the others of its tool."""
    for case in cases:
        scratch.hold([])
        # The text says nothing of the error, so only a fingerprint can bring it.
        note = run(scratch.session, "capture", {"content": "See the runbook.", "error": case.first})["item"]["id"]
        for other in (other for other in cases if other.tool == case.tool):
            is_shown = note in injected(scratch, failure(other.tool, other.again)).notes
            yield f"{'the same failure' if other is case else 'another of the same tool'} brings the note", is_shown


def _attachment(scratch: Scratch, cases: list[Case]) -> Counted:
    """Capture notes right after each failure, without giving its error."""
    others = [item.content for item in datasets.pooled("all", map(datasets.project, datasets.TEST_PROJECTS)).items]
    for number, case in enumerate(cases):
        notes = [("a note on another subject", other) for other in others[number :: len(cases)][:_OTHER_NOTES]]
        for row, note in [*notes, ("a one-line note on it, with no asks,", case.note)]:
            scratch.hold([])
            shutil.rmtree(Call(scratch.session).space.home.path / "hooks", ignore_errors=True)
            injected(scratch, failure(case.tool, case.first))
            run(scratch.session, "capture", {"content": note})
            [held] = Call(scratch.session).space.catalog().active()
            yield f"after a failure, {row} takes the fingerprint", bool(fingerprint.in_note(held.item))
