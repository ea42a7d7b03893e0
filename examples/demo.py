"""This demo has two halves, each in a scratch repository: demo.py [notes] [repository]

The first loads notes.json and asks it two questions, or only the one in the variable Q. The second clones this
repository, and asks the docs and history that its cambium.toml names.

Only the model outlives the run: it stays in the user's cache, ready for real use.
"""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

NOTES = Path(__file__).resolve().with_name("notes.json")
QUESTIONS = {
    "A symptom in other words than the note's": "a shopper paid two times for a single purchase",
    "A question that the store cannot answer": "how do I rotate the TLS certificate on the load balancer?",
}
REPOSITORY_QUESTIONS = {
    "The docs answer, and say where": ["are merge commits and bots searched in the history?"],
    "The history says why": ["--kind", "commit", "why skip the garbage collection at exit?"],
}
NO_CONFIDENT_MATCH = 3
# These choose the model. Any other setting could point the demo at the user's real stores.
KEPT_SETTINGS = ("CAMBIUM_MODEL", "CAMBIUM_CACHE_DIR")


def main() -> None:
    own = os.environ.get("Q", "").strip()
    halves = ["notes"] if own else sys.argv[1:] or ["notes", "repository"]
    with tempfile.TemporaryDirectory(prefix="cambium-demo-") as scratch:
        if "notes" in halves:
            ask_notes(Path(scratch, "billing"), {"Your question": own} if own else QUESTIONS)
        if "repository" in halves:
            ask_repository(Path(scratch, "cambium"))
    if not own:
        print('\nAsk your own: make demo Q="our emails go to junk"')


def ask_notes(project: Path, questions: dict[str, str]) -> None:
    project.mkdir()
    git(project, "init").check_returncode()
    (project / NOTES.name).write_bytes(NOTES.read_bytes())
    cambium(project, "Load the example notes", "import-memory", "json", NOTES.name, quiet=True)
    cambium(project, "Prepare the model (the first run downloads and compiles it) and index them", "init", quiet=True)
    for title, question in questions.items():
        cambium(project, title, "recall", "--limit", "3", *(["--"] if question.startswith("-") else []), question)


def ask_repository(clone: Path) -> None:
    clone.mkdir()
    if git(clone, "clone", str(NOTES.parent.parent), ".").returncode:
        print("\nThis copy of Cambium is not a git clone, so it has no docs or history to follow.")
        return
    git(clone, "remote", "remove", "origin").check_returncode()  # the demo must not touch the real team scope
    cambium(clone, "A fresh clone of this repository needs no import, only its vectors", "reindex", quiet=True)
    for title, arguments in REPOSITORY_QUESTIONS.items():
        cambium(clone, title, "recall", "--limit", "2", "--max-chars", "900", *arguments)


def cambium(project: Path, title: str, *arguments: str, quiet: bool = False) -> None:
    print(f"\n# {title}\n$ cambium {shlex.join(arguments)}", flush=True)
    done = subprocess.run(
        [sys.executable, "-P", "-m", "cambium", *arguments],  # -P: the installed code, and not the clone's
        cwd=project,
        env=environment(project),
        stdout=subprocess.DEVNULL if quiet else None,
    )
    if done.returncode not in (0, NO_CONFIDENT_MATCH):
        sys.exit(done.returncode)


def git(project: Path, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(["git", *arguments], cwd=project, env=environment(project), capture_output=True)


def environment(project: Path) -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name in KEPT_SETTINGS or not name.startswith(("CAMBIUM_", "AGENTSYNC_", "GIT_"))
    } | {"CAMBIUM_CONFIG_FILE": str(project.with_name("config.json")), "CAMBIUM_AGENT_ID": "demo"}


if __name__ == "__main__":
    main()
