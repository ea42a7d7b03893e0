"""Loads notes.json into a scratch repository and asks it two questions, or the one in the variable Q.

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
NO_CONFIDENT_MATCH = 3
# These choose the model. Any other setting could point the demo at the user's real stores.
KEPT_SETTINGS = ("CAMBIUM_MODEL", "CAMBIUM_CACHE_DIR")


def main() -> None:
    own = os.environ.get("Q", "").strip()
    with tempfile.TemporaryDirectory(prefix="cambium-demo-") as scratch:
        project = Path(scratch, "billing")
        environment = {
            name: value
            for name, value in os.environ.items()
            if name in KEPT_SETTINGS or not name.startswith(("CAMBIUM_", "AGENTSYNC_", "GIT_"))
        } | {"CAMBIUM_CONFIG_FILE": str(Path(scratch, "config.json")), "CAMBIUM_AGENT_ID": "demo"}

        def cambium(title: str, *arguments: str, quiet: bool = False) -> None:
            print(f"\n# {title}\n$ cambium {shlex.join(arguments)}", flush=True)
            done = subprocess.run(
                [sys.executable, "-m", "cambium", *arguments],
                cwd=project,
                env=environment,
                stdout=subprocess.DEVNULL if quiet else None,
            )
            if done.returncode not in (0, NO_CONFIDENT_MATCH):
                sys.exit(done.returncode)

        subprocess.run(["git", "init", "--quiet", str(project)], env=environment, check=True)
        (project / NOTES.name).write_bytes(NOTES.read_bytes())
        cambium("Load the example notes", "import-memory", "json", NOTES.name, quiet=True)
        cambium("Prepare the model (the first run downloads and compiles it) and index them", "init", quiet=True)
        for title, question in ({"Your question": own} if own else QUESTIONS).items():
            cambium(title, "recall", "--limit", "3", *(["--"] if question.startswith("-") else []), question)
    if not own:
        print('\nAsk your own: make demo Q="our emails go to junk"')


if __name__ == "__main__":
    main()
