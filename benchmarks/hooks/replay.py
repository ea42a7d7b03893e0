"""This measures what hooks inject, for inputs that a store cannot help with and for real reports that it can."""

import json
import re
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, get_args

from benchmarks import datasets, fit, repo_docs
from benchmarks.datasets import TEST_PROJECTS
from benchmarks.quality import systems
from benchmarks.scratch import Scratch, isolated_settings
from cambium.agents.hooks import answering
from cambium.agents.hooks.event import HookEvent
from cambium.agents.hooks.reacting import react
from cambium.agents.targets import Event, Kind
from cambium.runtime.call import Call, no_progress
from cambium.runtime.session import Session

Input = tuple[Event, dict[str, Any]]
Counted = Iterator[tuple[str, bool]]  # a row of the report, and whether one more input counts in it

HERE = Path(__file__).parent
_SUBJECTS = 200


class Injected(NamedTuple):
    """These are the ids that a hook showed."""

    notes: list[str]
    pointers: list[str]

    @property
    def ids(self) -> set[str]:
        return {*self.notes, *self.pointers}


def prompt(text: str) -> Input:
    return "prompt", {"hook_event_name": "UserPromptSubmit", "prompt": text}


def failure(command: str, output: str) -> Input:
    fields = {"hook_event_name": "PostToolUseFailure", "tool_name": "Bash", "tool_input": {"command": command}}
    return "tool", fields | {"error": f"Exit code 1\n{output}"}


def ordinary() -> dict[str, list[Input]]:
    """Return the odd lines of the two files. Calibrations are fitted on the even ones."""
    prompts = (HERE / "prompts.txt").read_text(encoding="utf-8").splitlines()[::2]
    failures = [failure(row["command"], row["output"]) for row in datasets.rows(HERE / "failures.jsonl")[::2]]
    return {"prompts": list(map(prompt, prompts)), "failures": failures}


def injected(scratch: Scratch, given: Input) -> Injected:
    """Run Claude Code's hook in a new conversation."""
    call, (event, fields) = Call(scratch.session), given
    call.space.home.create()
    payload = fields | {"session_id": uuid.uuid4().hex, "cwd": str(call.space.home.path.parent)}
    printed = react(event, HookEvent("claude-code", payload), get_args(Kind), partial(answering.answer, call))
    text = json.loads(printed)["hookSpecificOutput"]["additionalContext"] if printed else ""
    return Injected(*(re.findall(r"(?m)^- \[([^,\]]+)", part) for part in text.partition("<cambium-pointers>")[::2]))


def on_notes(scratch: Scratch) -> Counted:
    for name in TEST_PROJECTS:
        scratch.hold(datasets.project(name).items)
        yield from _ordinary(scratch, "notes")


def on_docs(data: Path) -> Counted:
    """Measure each project with a calibration that was fitted without it, as the shipped one has seen them all."""
    calibrations = fit.held_out("default", data)
    for project in (project for project in repo_docs.projects(data) if project.queries):
        with systems.following(project, "default") as (scratch, _):
            scratch.calibrate(calibrations[project.name])
            yield from _ordinary(scratch, "repo-docs")
            yield from _reports(scratch, project)


def on_commit_subjects(repository: Path) -> Counted:
    """Go back some commits in a repository, and give the subject of each later one as a prompt."""
    with tempfile.TemporaryDirectory() as folder:
        git = partial(subprocess.check_output, cwd=folder, encoding="utf-8", errors="replace")
        git(["git", "clone", "--quiet", str(repository.absolute()), "."])
        git(["git", "remote", "remove", "origin"])
        subjects = git(["git", "log", "--no-merges", "--format=%s", f"HEAD~{_SUBJECTS}.."]).splitlines()
        git(["git", "reset", "--quiet", "--hard", f"HEAD~{_SUBJECTS}"])
        for followed, history in (("docs", "false"), ("docs and history", "true")):
            sources = f'[sources]\ndocs = ["*.md", "*.mdx", "*.rst"]\nhistory = {history}\n'
            Path(folder, "cambium.toml").write_text(sources, encoding="utf-8")
            scratch = Scratch(Session(overrides=isolated_settings(Path(folder), "default")))
            try:
                Call(scratch.session).read(searchable=True)
                scratch.engine.embed_all(no_progress)
                for shown in (injected(scratch, prompt(subject)) for subject in subjects):
                    yield f"{followed}: commit subjects that get pointers", bool(shown.pointers)
                    yield f"{followed}: commit subjects that get text", bool(shown.notes)
            finally:
                scratch.session.close()


def _ordinary(scratch: Scratch, store: str) -> Counted:
    for kind, inputs in ordinary().items():
        for given in inputs:
            yield f"{store}: ordinary {kind} that get anything", bool(injected(scratch, given).ids)


def _reports(scratch: Scratch, project: repo_docs.Project) -> Counted:
    items = repo_docs.sections(scratch)
    for query in project.queries:
        shown = injected(scratch, prompt(f"{query.text}\n{query.detail}"))
        if query.relevant:
            yield (
                "repo-docs: answerable reports whose answer is pointed at",
                bool(shown.ids & query.relevant_ids(items)),
            )
            yield "repo-docs: answerable reports that get anything", bool(shown.ids)
        else:
            yield "repo-docs: unanswerable reports that get pointers", bool(shown.pointers)
            yield "repo-docs: unanswerable reports that get text", bool(shown.notes)
