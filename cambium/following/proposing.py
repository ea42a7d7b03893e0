"""Writes a first cambium.toml, from what the repository holds."""

import json
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, TypedDict

from cambium.base import files
from cambium.base.text import counted
from cambium.following import reporting
from cambium.following.catalog import view_of
from cambium.following.checkout import Checkout
from cambium.following.sources import FILE_NAME, Sources
from cambium.notes.snapshot import Warn
from cambium.stores.catalog import Catalog

if TYPE_CHECKING:
    from cambium.following.site_survey import Survey


class Proposed(TypedDict):
    file: str
    status: Literal["written", "kept"]
    docs: list[str]
    code: list[str]
    exclude: list[str]
    left_out: list[str]  # what a new file excludes, and why
    history: bool
    summary: str


def propose(checkout: Checkout | None, catalog: Callable[[], Catalog], warn: Warn) -> Proposed | None:
    """Write the file unless there is one, and say what it takes in. Without a commit to follow, return None."""
    if checkout is None or checkout.clone.worktree == checkout.clone.git_dir:
        return None
    path = checkout.clone.worktree / FILE_NAME
    left_out = []
    if is_new := not os.path.lexists(path):
        if not (head := checkout.head.commit()):
            return None
        survey = _surveyed(checkout, head)
        left_out = [f"{group.what}: {counted(group.pages, 'page')}" for group in survey.left_out]
        try:
            files.replace(path, _text(survey).encode())
        except OSError as error:
            warn(f"Could not write {path}: {error.strerror}. Docs and history are not followed.")
            return None
    view = view_of(catalog())
    for line in (*view.warnings, *(() if is_new else reporting.advice(view))):
        warn(line)
    next_step = " Commit the file so that teammates follow the same, or empty it to follow nothing." if is_new else ""
    return Proposed(
        file=str(path),
        status="written" if is_new else "kept",
        docs=list(view.sources.docs),
        code=list(view.sources.code),
        exclude=list(view.sources.exclude),
        left_out=left_out,
        history=view.sources.history,
        summary=reporting.in_words(view) + next_step,
    )


def _surveyed(checkout: Checkout, head: str) -> "Survey":
    from cambium.following.included_files import CommittedFiles  # late, since every command loads this module
    from cambium.following.site_survey import Survey

    return Survey(CommittedFiles(checkout.repository(), head, Sources()))


def _text(survey: "Survey") -> str:
    groups = (f"    # {group.what}\n{_rows(group.patterns)}" for group in survey.left_out)
    exclude = f"[\n{''.join(groups)}]" if survey.left_out else "[]"
    code = f"code = {_array(survey.code)}\n" if survey.code else ""
    return (
        "# What Cambium answers from, as committed at HEAD. Patterns are as in .gitignore.\n"
        f"[sources]\ndocs = {_array(survey.docs)}\n{code}exclude = {exclude}\nhistory = true\n"
    )


def _array(patterns: list[str]) -> str:
    line = json.dumps(patterns, ensure_ascii=False)
    return line if len(line) <= 100 else f"[\n{_rows(patterns)}]"


def _rows(patterns: list[str]) -> str:
    return "".join(f"    {json.dumps(pattern, ensure_ascii=False)},\n" for pattern in patterns)
