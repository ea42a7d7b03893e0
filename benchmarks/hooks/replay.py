"""What hooks inject, for inputs that a store cannot help with and for real reports that it can."""

import json
import re
import shutil
import uuid
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, get_args

from benchmarks import datasets, fit
from benchmarks.datasets import TEST_PROJECTS, Dataset
from benchmarks.quality import studies
from benchmarks.scratch import WORK, Scratch
from cambium.agents.hooks import answering
from cambium.agents.hooks.event import HookEvent
from cambium.agents.hooks.reacting import react
from cambium.agents.targets import Event, Kind
from cambium.runtime.call import Call

Input = tuple[Event, dict[str, Any]]
Counted = Iterator[tuple[str, bool]]  # a row of the report, and whether one more input counts in it

_HERE = Path(__file__).parent
_EVERY = 3  # each ordinary input meets every third store


def prompt(text: str) -> Input:
    return "prompt", {"hook_event_name": "UserPromptSubmit", "prompt": text}


def ordinary() -> dict[str, list[Input]]:
    failures: list[Input] = [
        (
            "tool",
            {
                "hook_event_name": "PostToolUseFailure",
                "tool_name": "Bash",
                "tool_input": {"command": row["command"]},
                "error": f"Exit code 1\n{row['output']}",
            },
        )
        for row in datasets.rows(_HERE / "failures.jsonl")
    ]
    lines = (_HERE / "prompts.txt").read_text(encoding="utf-8").splitlines()
    return {"prompts": list(map(prompt, lines)), "failures": failures}


def injected(scratch: Scratch, given: Input) -> list[str]:
    """The ids that Claude Code's hook shows, in a new conversation."""
    call, (event, fields) = Call(scratch.session), given
    payload = fields | {"session_id": uuid.uuid4().hex, "cwd": str(call.space.home.path.parent)}
    printed = react(event, HookEvent("claude-code", payload), get_args(Kind), partial(answering.answer, call))
    text = json.loads(printed)["hookSpecificOutput"]["additionalContext"] if printed else ""
    return re.findall(r"^- \[([^,]+),", text, re.MULTILINE)


def measure(scratch: Scratch, data: Path | None, calibrations: Path | None) -> dict[str, list[bool]]:
    rows: defaultdict[str, list[bool]] = defaultdict(list)
    for row, counts in (
        *_on_notes(scratch),
        *(_on_docs(scratch, data, calibrations or _held_out(data)) if data else ()),
    ):
        rows[row].append(counts)
    return rows


def _on_notes(scratch: Scratch) -> Counted:
    for number, name in enumerate(TEST_PROJECTS):
        scratch.hold(datasets.project(name).items)
        yield from _ordinary(scratch, "notes with asks", number)


def _held_out(data: Path) -> Path:
    """The shipped calibration has seen the real docs, so each project gets one that was fitted without it."""
    folder, bench = WORK / "held-out", fit.bench_for("default")
    for project, fitted in studies.held_out("default", bench, fit.cases(bench, data)).calibrations.items():
        fitted.save(folder / f"{project}.json")
    return folder


def _on_docs(scratch: Scratch, data: Path, calibrations: Path) -> Counted:
    projects = [project for project in datasets.real_docs(data, detail=True) if project.queries]
    for number, project in enumerate(projects):
        scratch.hold(project.keeping_asks(0).items)
        in_force = scratch.engine.calibrations.own_path(scratch.engine.loader.ready)
        in_force.parent.mkdir(exist_ok=True)
        shutil.copyfile(calibrations / f"{project.name}.json", in_force)
        yield from _ordinary(scratch, "real docs", number)
        assert not scratch.engine.calibrations.fault, scratch.engine.calibrations.fault
        yield from _reports(scratch, "real docs", project)
        scratch.hold(project.items)
        yield from _reports(scratch, "real docs with asks", project)


def _ordinary(scratch: Scratch, store: str, number: int) -> Counted:
    for kind, inputs in ordinary().items():
        for given in inputs[number % _EVERY :: _EVERY]:
            yield f"{store}: ordinary {kind} that get an injection", bool(injected(scratch, given))


def _reports(scratch: Scratch, store: str, project: Dataset) -> Counted:
    for query in project.queries:
        for form, text in (("details", query.text.partition("\n")[2]), ("titles with details", query.text)):
            shown = set(injected(scratch, prompt(text)))
            if query.relevant:
                yield f"{store}: answerable {form} that get the right entry", bool(shown & query.relevant)
                yield f"{store}: answerable {form} that get only wrong ones", bool(shown and not shown & query.relevant)
            else:
                yield f"{store}: unanswerable {form} that get an injection", bool(shown)
