"""One project and one conversation, which the real clients hold and the fast tests replay."""

from pathlib import Path

from cambium.agents.hooks.wording import CAPTURE_REQUEST
from tests.support.world import git

EVENTS = Path(__file__).parent / "events"
PROMPT = "why does the webhook arrive twice for one invoice"
DATABASE_ERROR = 'psycopg.OperationalError: connection to server at "{}", port {} failed: Connection refused'
BUILD_ERROR = "{}/src/render.c:{}:10: fatal error: cairo.h: No such file or directory"
MIGRATION_ERROR = "error: the schema lock is held by another migration runner"
FILES = {
    "cambium.toml": '[sources]\ndocs = ["*.md"]\n',
    "README.md": "# Billing\n\n## Releasing\n\nTag the commit, and the pipeline publishes the wheel.\n",
    "pay.py": "def refund(): ...\n",
    "test.sh": f"echo '{DATABASE_ERROR.format('10.1.2.3', 6543)}' >&2; exit 1\n",
    "build.sh": f"seq 20; echo '{BUILD_ERROR.format('/srv/ci', 31)}' >&2; exit 2\n",
    "migrate.sh": f"[ -e unlocked ] || {{ echo '{MIGRATION_ERROR}' >&2; exit 1; }}; echo migrated\n",
}
LESSON = "A crashed migration runner leaves the schema lock behind. Create the file unlocked."
# Each step, and what Cambium must then add to what the model reads. An empty text stands for nothing.
STEPS = [
    ("start", None, "1 docs section"),
    ("prompt", PROMPT, "The provider redelivers"),
    ("shell", "sh test.sh", "Start it with make db"),
    ("shell", "sh build.sh 2>&1 | tail -5", "Install the drawing headers"),
    ("shell", "sh build.sh 2>&1 | tail -3", ""),
    ("read", "pay.py", "Refunds must reuse"),
    ("recall", {"query": "Releasing: tag the commit"}, "the pipeline publishes the wheel"),
    ("shell", "sh migrate.sh", ""),
    ("shell", "touch unlocked && sh migrate.sh", ""),
    ("stop", "Done.", CAPTURE_REQUEST[:60]),
    ("capture", {"content": LESSON}, ""),
    ("stop", "Saved.", ""),
]


def set_up(world, project):
    for name, text in FILES.items():
        (project / name).write_text(text, encoding="utf-8")
    git(project, "add", ".")
    git(project, "commit", "--message", "Start")
    cambium = world.open(project)
    for note in [
        {"content": "The provider redelivers, so the webhook can arrive twice for one invoice.", "asks": [PROMPT]},
        {"content": "Start it with make db.", "error": DATABASE_ERROR.format("127.0.0.1", 5432)},
        {"content": "Install the drawing headers.", "error": BUILD_ERROR.format("/opt/billing", 12)},
        {"content": "Refunds must reuse the idempotency key.", "files": ["pay.py"]},
    ]:
        cambium.call("capture", **note)
    return cambium
