import os
import re
import subprocess
from pathlib import Path

from tests.support.world import BIN, remote_items

ROOT = Path(__file__).parents[1]
STEP = "--- next step ---"


def test_the_tutorial_takes_a_note_to_a_teammate(hybrid, monkeypatch):
    """Its first step, the install, is left to the test of the wheel."""
    page = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
    install, *steps = re.findall(r"^```sh\n(.*?)^```$", page, re.M | re.S)
    assert "pip install" in install
    (Path.home() / ".gitconfig").unlink()
    monkeypatch.delenv("CAMBIUM_AGENT_ID")
    monkeypatch.setenv("PATH", f"{BIN}{os.pathsep}{os.environ['PATH']}")

    script = f"echo '{STEP}'\n".join(steps)
    done = subprocess.run(["sh", "-ec", script], input="", capture_output=True, encoding="utf-8", timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr

    _, from_docs, declined, _, _, by_teammate = done.stdout.split(STEP)
    assert "README.md:7" in from_docs and "make purge-cdn" in from_docs
    assert "No confident match" in declined and "exit code 3" in declined
    [shared] = remote_items(Path.home() / "cambium-tutorial" / "shop.git").values()
    assert shared["created_by"] == "first-user"
    assert re.search(rf"{shared['id']} +team .*\n +Refund calls need an idempotency key", by_teammate)
