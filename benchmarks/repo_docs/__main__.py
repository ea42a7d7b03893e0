"""Fetch the pages that the labels point to, and write the set for `--data`. The pages' text is never committed.

python -m benchmarks.repo_docs [--data FOLDER]
"""

import json
import shutil
from pathlib import Path
from typing import Any

from benchmarks.datasets import rows
from benchmarks.docs_faq.__main__ import digest, download, run
from benchmarks.repo_docs import NAME

PROJECTS = Path(__file__).parent / "projects"


def quote(label: dict[str, Any], page: str) -> str:
    """Return a label's quote, which is committed as the words before it in its section, an offset and a length."""
    words_before, offset, length = label["place"]
    words = " ".join(page.split("\n")[label["start"] - 1 : label["end"]]).split()
    return " ".join(words[words_before:])[offset : offset + length]


def fetch(host: str, data: Path, projects: Path = PROJECTS) -> list[str]:
    """Return the ids of the queries that have a quote whose text is not the one that was labelled."""
    sources = {folder: json.loads((folder / "source.json").read_bytes()) for folder in sorted(projects.iterdir())}
    fetched = {
        folder: {path: download(host, source["repo"], source["commit"], path) for path in source["pages"]}
        for folder, source in sources.items()
    }
    differing = []
    for folder, pages in fetched.items():  # only now, so that a failed download leaves no half of a set
        target = data / NAME / folder.name
        for path, text in pages.items():
            (target / "repo" / path).parent.mkdir(parents=True, exist_ok=True)
            (target / "repo" / path).write_bytes(text.encode())
        shutil.copy(folder / "source.json", target)
        if (folder / "queries.jsonl").exists():
            queries = rows(folder / "queries.jsonl")
            for query in queries:
                for label in query["relevant"]:
                    label["quote"] = quote(label, pages[label["path"]])
                if any(digest(label["quote"]) != label["digest"] for label in query["relevant"]):
                    differing.append(query["id"])
            (target / "queries.jsonl").write_text("".join(json.dumps(row) + "\n" for row in queries), encoding="utf-8")
    return differing


if __name__ == "__main__":
    run(NAME, fetch, __doc__)
