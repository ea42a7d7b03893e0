"""These functions find what ties a text to one project, and so keeps it out of org scope."""

import re
from typing import TypedDict

from cambium.notes import lifecycle
from cambium.notes.items import Item

_EXTENSIONS = (
    "py|pyi|ipynb|js|jsx|mjs|cjs|ts|tsx|vue|svelte|go|rs|java|kt|kts|scala|rb|erb|php|c|h|cc|cpp|hpp|cs|swift|m|ex|exs"
    "|dart|lua|gd|sh|ps1|sql|tf|proto|html|css|scss|json|yaml|yml|toml|ini|cfg|conf|xml|md|txt|csv|gradle"
)
_PRODUCTS = re.compile(
    r"(node|next|nuxt|vue|react|express|nest|three|d3|chart|ember|backbone|angular|alpine|solid|p5|moment|day|pdf"
    r"|video|hls|auth|discord|socket|tensorflow|transformers|highlight|knockout|meteor|leaflet|babylon|pixi|ethers|web3|passport|dash|sql|core"
    r"|zone|cytoscape|plotly|reveal)\.js|(llama|whisper)\.cpp|(docs|lib)\.rs|(bun|brew|helm|acme)\.sh",
    re.IGNORECASE,
)
_UNIVERSAL_FILES = re.compile(
    r"package(-lock)?\.json|[tj]sconfig\.json|composer\.json|pyproject\.toml|setup\.(py|cfg)|requirements\.txt"
    r"|tox\.ini|conftest\.py|__init__\.py|manage\.py|cargo\.toml|pom\.xml|(build|settings)\.gradle(\.kts)?"
    r"|(docker-)?compose\.ya?ml|pnpm-lock\.yaml|(readme|changelog|contributing|license|claude|agents|security)\.md"
    r"|robots\.txt|index\.html|cmakelists\.txt|(chart|values)\.yaml|\.?gitlab-ci\.yml|\.?pre-commit-config\.yaml"
    r"|\.?(vite|vitest|next|nuxt|jest|webpack|rollup|babel|eslint|tailwind|postcss|playwright)\.config\.[cm]?[jt]s"
    r"|(nginx|redis|postgresql|pg_hba|httpd|resolv|sysctl)\.conf|(php|pytest|mypy)\.ini|\.?eslintrc\.(js|json)"
    r"|(androidmanifest|web)\.xml|(application|database|dependabot|kustomization|pubspec)\.ya?ml|mix\.exs"
    r"|(appsettings|manifest)\.json|(std(io|lib|int)|windows)\.h|\.d\.ts",
    re.IGNORECASE,
)
_URL = re.compile(r"\b\w{2,10}://\S+")
_UNSPACED_SCRIPTS = re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")  # names stand in them without spaces
_WORD = re.compile(r"(?<![\w./\\~-])[\w./\\~-]++(?!\()")  # response.json() is a call
_NO_FILE = re.compile(r"[\d:.]*[ap]\.m|(\w\.){2,}\w|(req|res|request|response)\.json", re.IGNORECASE)
_EVERYONES_FOLDERS = ("/etc/", "/dev/", "/proc/", "/usr/", "~/.", ".github/", "./gradlew", "./mvnw", "./configure")
_FILE = re.compile(rf".*\w\.({_EXTENSIONS})")
_FOLDERS = "src|lib|apps?|pkg|cmd|internal|tests|scripts|services|packages|modules|components|migrations"
_SOURCE_FOLDER = re.compile(rf"(\.{{1,2}}|{_FOLDERS})/\w.*")
_ALTERNATIVES = re.compile(
    r"internal/(external|public|private)|(apps|services|packages|modules|components|tests|scripts)"
    r"/(apps|services|packages|modules|libraries|benchmarks|docs|CI|tools|jobs|linters)"
)
_TEST = re.compile(r"\btest_\w+|\b[a-z]\w*_(?:test|spec)\b|\b[Tt]est[A-Z][a-z]\w+|\b[A-Z][a-z]\w+Tests?\b")
_TEST_TOOLING = re.compile(
    r"[Tt]est(Flight|Rail|Cafe|Containers|Case|Client|Bed|Implementation|Environment|Match|Timeout|Id|Main|Server)"
    r"|(Py|Google|SpringBoot|DataJpa|WebMvc|Parameterized)Test|test_size|is_test|(pod|job|api|openapi)_spec"
)
_RECORD = re.compile(r"\b(?!dec-20\d\d\b)(?:dec|con)-\d{3,}\b", re.IGNORECASE)  # Dec-2025 is a month


class Specificity(TypedDict):
    project_local_signals: list[str]
    suggested_org_statement: str


def assess(item: Item) -> Specificity:
    return {
        "project_local_signals": project_signals(item.content, item.project),
        "suggested_org_statement": lifecycle.newest_endorsement_note(item),
    }


def project_signals(body: str, project: str) -> list[str]:
    """Describe each thing in the body that a reader in another project would not know."""
    prose = _URL.sub(" ", body)
    text = _UNSPACED_SCRIPTS.sub(" ", prose)
    signals = []
    if _UNSPACED_SCRIPTS.search(project):
        named = project in prose
    else:
        named = bool(project and re.search(rf"(?<!\w){re.escape(project)}(?!\w)", text, re.IGNORECASE))
    if named:
        signals.append(f"names the project: {project}")
    words = (word.rstrip(".").replace("\\", "/") for word in _WORD.findall(text))
    signals += [f"names a file or path: {word}" for word in words if _is_project_path(word)]
    signals += [f"names a test: {name}" for name in _TEST.findall(text) if not _TEST_TOOLING.fullmatch(name)]
    signals += [f"names a decision or constraint: {record}" for record in _RECORD.findall(text)]
    return list(dict.fromkeys(signals))


def _is_project_path(word: str) -> bool:
    if "." not in word and "/" not in word:  # nearly every word, and a review reads every org item
        return False
    # Alternatives are written with slashes too: "Node.js/Next.js", "and/or", "CI/CD".
    if all(_PRODUCTS.fullmatch(part) or _UNIVERSAL_FILES.fullmatch(part) for part in word.split("/")):
        return False
    if word.startswith(_EVERYONES_FOLDERS) or _NO_FILE.fullmatch(word) or _ALTERNATIVES.fullmatch(word):
        return False
    return bool(_FILE.fullmatch(word) or _SOURCE_FOLDER.fullmatch(word))
