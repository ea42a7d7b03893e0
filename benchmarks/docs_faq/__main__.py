"""Fetch the pages that the entries point to, and write the set for `--data`. Their text is never committed.

python -m benchmarks.docs_faq [--data FOLDER]
"""

import argparse
import hashlib
import json
import re
import shutil
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote
from urllib.request import urlopen

from benchmarks.datasets import DOCS, FETCHED, rows

PROJECTS = Path(__file__).parent / "projects"
_MARKUP = re.compile(r"^#+\s*|\s+#+\s*$|\s*\{#[^}]*\}|</?h\d[^>]*>|^\s*(\W)\1{2,}\s*$|^\.\. _.*:$")


def entry(pointer: dict[str, Any], page: str) -> dict[str, Any]:
    """The entry's last `body_lines` lines are its text, and those before them hold its heading."""
    lines = page.splitlines()[pointer["start"] - 1 : pointer["end"]]
    heading = " ".join(" ".join(_MARKUP.sub("", line) for line in lines[: -pointer["body_lines"]]).split())
    return pointer | {"heading": heading, "content": "\n".join(lines[-pointer["body_lines"] :]).strip()}


def digest(content: str) -> str:
    return hashlib.sha256("".join(content.split()).encode()).hexdigest()[:12]


@cache
def download(host: str, repo: str, commit: str, path: str) -> str:
    with urlopen(f"{host}/{repo}/{commit}/{quote(path)}", timeout=60) as response:
        return str(response.read().decode())


def fetch(host: str, data: Path, projects: Path = PROJECTS) -> list[str]:
    """Return the ids of the entries whose text is not exactly the one that was labelled."""
    entries = {
        folder: [
            entry(row, download(host, row["repo"], row["commit"], row["path"]))
            for row in rows(folder / "entries.jsonl")
        ]
        for folder in sorted(projects.iterdir())
    }
    for folder, found in entries.items():  # only now, so that a failed download leaves no half of a set
        target = data / DOCS / folder.name
        target.mkdir(parents=True, exist_ok=True)
        (target / "notes.jsonl").write_text("".join(json.dumps(row) + "\n" for row in found), encoding="utf-8")
        if (folder / "queries.jsonl").exists():
            shutil.copy(folder / "queries.jsonl", target)
    return [row["id"] for found in entries.values() for row in found if digest(row["content"]) != row["digest"]]


def run(name: str, fetch: Callable[[str, Path], list[str]], description: str | None) -> None:
    """Run the command line that fetches one set."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, default=FETCHED)
    parser.add_argument("--host", default="https://raw.githubusercontent.com", help="serves REPO/COMMIT/PATH")
    options = parser.parse_args()
    try:
        differing = fetch(options.host, options.data)
    except OSError as error:
        parser.exit(1, f"Nothing was fetched from {options.host}: {error}\n")
    print(f"Wrote {options.data / name}. Labels whose text has changed: {', '.join(differing) or 'none'}.")


if __name__ == "__main__":
    run(DOCS, fetch, __doc__)
