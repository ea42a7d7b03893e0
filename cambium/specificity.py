"""The generalization gate: what ties a body to one project."""

import re
from typing import TypedDict

from cambium import lifecycle
from cambium.items import Item

_EXTENSIONS = (
    "py|pyi|ipynb|js|jsx|mjs|cjs|ts|tsx|vue|svelte|go|rs|java|kt|kts|scala|rb|erb|php|c|h|cc|cpp|hpp|cs|swift|m|ex|exs"
    "|dart|lua|gd|sh|ps1|sql|tf|proto|html|css|scss|json|yaml|yml|toml|ini|cfg|conf|xml|md|txt|csv|gradle"
)
_PRODUCTS = re.compile(
    r"(node|next|nuxt|vue|react|express|nest|three|d3|chart|ember|backbone|angular|alpine|solid|p5|moment|day|pdf"
    r"|video|hls|auth|discord|socket|tensorflow|transformers)\.js|llama\.cpp|whisper\.cpp",
    re.IGNORECASE,
)
_UNIVERSAL_FILES = re.compile(
    r"package(-lock)?\.json|[tj]sconfig\.json|composer\.json|pyproject\.toml|setup\.(py|cfg)|requirements\.txt"
    r"|tox\.ini|conftest\.py|__init__\.py|manage\.py|cargo\.toml|pom\.xml|(build|settings)\.gradle(\.kts)?"
    r"|(docker-)?compose\.ya?ml|pnpm-lock\.yaml|(readme|changelog|contributing|license|claude|agents|security)\.md"
    r"|robots\.txt|index\.html|cmakelists\.txt|(chart|values)\.yaml|\.?gitlab-ci\.yml|\.?pre-commit-config\.yaml",
    re.IGNORECASE,
)
_URL = re.compile(r"\b\w{2,10}://\S+")
_WORD = re.compile(r"[\w./\\~-]+")
_FILE = re.compile(rf".*\w\.({_EXTENSIONS})")
_SOURCE_FOLDER = re.compile(
    r"(\.{1,2}|src|lib|apps?|pkg|cmd|internal|tests|scripts|services|packages|modules|components|migrations)/\w.*"
)
_TEST = re.compile(r"\btest_\w+|\b[a-z]\w*_(?:test|spec)\b|\b[Tt]est[A-Z][a-z]\w+|\b[A-Z][a-z]\w+Tests?\b")
_TEST_PRODUCTS = {"TestFlight", "TestRail", "TestCafe", "TestContainers", "TestCase", "PyTest"}
_RECORD = re.compile(r"\b(?:dec|con)-\d{3,}\b", re.IGNORECASE)


class Specificity(TypedDict):
    project_local_signals: list[str]
    suggested_org_statement: str


def assess(item: Item) -> Specificity:
    return {
        "project_local_signals": project_signals(item.content, item.project),
        "suggested_org_statement": lifecycle.newest_endorsement_note(item),
    }


def project_signals(body: str, project: str) -> list[str]:
    """Each thing in the body that a reader in another project would not know."""
    text = _URL.sub(" ", body)
    signals = []
    if project and re.search(rf"(?<!\w){re.escape(project)}(?!\w)", text, re.IGNORECASE):
        signals.append(f"names the project: {project}")
    words = (word.rstrip(".").replace("\\", "/") for word in _WORD.findall(text))
    signals += [f"names a file or path: {word}" for word in words if _is_project_path(word)]
    signals += [f"names a test: {name}" for name in _TEST.findall(text) if name not in _TEST_PRODUCTS]
    signals += [f"names a decision or constraint: {record}" for record in _RECORD.findall(text)]
    return list(dict.fromkeys(signals))


def _is_project_path(word: str) -> bool:
    # Alternatives are written with slashes too: "Node.js/Next.js", "and/or", "CI/CD".
    if all(_PRODUCTS.fullmatch(part) or _UNIVERSAL_FILES.fullmatch(part) for part in word.split("/")):
        return False
    if word.startswith(("/etc/", "/dev/", "/proc/", "~/.", ".github/")) or word.lower() == "a.m":
        return False
    return bool(_FILE.fullmatch(word) or _SOURCE_FOLDER.fullmatch(word))
