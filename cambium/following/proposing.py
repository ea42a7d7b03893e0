"""A first cambium.toml, from what the repository holds."""

import json
import os
import re
from collections import Counter
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Literal, TypedDict

from cambium.base import files
from cambium.following import reporting
from cambium.following.catalog import view_of
from cambium.following.checkout import Checkout
from cambium.following.sources import FILE_NAME
from cambium.notes.snapshot import Warn
from cambium.stores.catalog import Catalog

# Others' text, samples, and lists that repeat the history or say the same in every project.
_OTHERS_FOLDERS = {"node_modules", "vendor", "vendored", "third_party", "third-party", "site-packages"}
_SAMPLE_FOLDERS = {"testdata", "fixtures", "__fixtures__", "__snapshots__", "snapshots"}
_FORM_FOLDERS = {"issue_template", "pull_request_template", ".changeset", "changelog.d", "newsfragments"}
_FORMS = re.compile(
    r"change(log|s)([-_.].*)?|history|news|release[-_]?notes|licen[cs]e([-_.].*)?|copying|notice|authors|contributors"
    r"|code[-_]of[-_]conduct|(issue|pull_request)_template",
    re.IGNORECASE,
)
_MOST_NAMED = 3  # files of one name; past that, the name alone is the pattern


class Proposed(TypedDict):
    file: str
    status: Literal["written", "kept"]
    docs: list[str]
    exclude: list[str]
    history: bool
    summary: str


def propose(checkout: Checkout | None, catalog: Callable[[], Catalog], warn: Warn) -> Proposed | None:
    """Write the file unless there is one, and say what it takes in. None with no worktree, or no commit to follow."""
    if checkout is None or checkout.clone.worktree == checkout.clone.git_dir:
        return None
    path = checkout.clone.worktree / FILE_NAME
    if is_new := not os.path.lexists(path):
        if not (head := checkout.head.commit()):
            return None
        tracked = [name for name, blob in checkout.repository().files(head).items() if blob]
        try:
            files.replace(path, text_for(tracked).encode())
        except OSError as error:
            warn(f"Could not write {path}: {error.strerror}. Docs and history are not followed.")
            return None
    view = view_of(catalog())
    for line in (*view.warnings, *(() if is_new else reporting.advice(view))):
        warn(line)
    next_step = " Commit the file so that teammates follow the same, or delete it to follow nothing." if is_new else ""
    return Proposed(
        file=str(path),
        status="written" if is_new else "kept",
        docs=list(view.sources.docs),
        exclude=list(view.sources.exclude),
        history=view.sources.history,
        summary=reporting.in_words(view) + next_step,
    )


def text_for(tracked: list[str]) -> str:
    from cambium.parsers.pages import SUFFIXES  # late, since every command loads this module

    pages = [PurePosixPath(name) for name in tracked if name.lower().endswith(SUFFIXES)]
    unwanted = {page: pattern for page in pages if (pattern := _exclusion(page))}
    docs = sorted({f"*{page.suffix}" for page in pages if page not in unwanted} or {"*.md"})
    names = Counter(page.name for page in unwanted)
    exclude = {
        _literal(page.name) if pattern.startswith("/") and names[page.name] > _MOST_NAMED else pattern
        for page, pattern in unwanted.items()
        if f"*{page.suffix}" in docs
    }
    return (
        "# What Cambium answers from, as committed at HEAD. Patterns are as in .gitignore.\n"
        f"[sources]\ndocs = {_array(docs)}\nexclude = {_array(sorted(exclude))}\nhistory = true\n"
    )


def _exclusion(page: PurePosixPath) -> str:
    for depth, folder in enumerate(page.parts[:-1]):
        is_sample = folder.lower() in ("samples", "data") and {"test", "tests"} & set(page.parts[:depth])
        if is_sample:
            return f"{_literal('/'.join(page.parts[: depth + 1]))}/"
        if folder.lower() in _OTHERS_FOLDERS | _SAMPLE_FOLDERS | _FORM_FOLDERS:
            return f"{folder}/"
    # Deeper down, a page in lower case such as docs/history.md may be about anything.
    is_form = _FORMS.fullmatch(page.stem) and (
        len(page.parts) == 1 or page.stem.isupper() or page.stem.lower().startswith(("changelog", "pull_request"))
    )
    return f"/{_literal(str(page))}" if is_form else ""


def _literal(name: str) -> str:
    """A character that a pattern would read otherwise is matched as any character."""
    return re.sub(r"[\\\[\]*{}\x00-\x1f\x7f]|^[!#]", "?", name)


def _array(patterns: list[str]) -> str:
    quoted = [json.dumps(pattern, ensure_ascii=False) for pattern in patterns]
    line = f"[{', '.join(quoted)}]"
    return line if len(line) <= 100 else "[\n" + "".join(f"    {pattern},\n" for pattern in quoted) + "]"
