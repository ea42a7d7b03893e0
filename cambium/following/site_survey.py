"""Tells which of a commit's files are the project's own docs and code, and which are not worth following."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from cambium.base.errors import CambiumError
from cambium.base.text import one_line
from cambium.following import variants
from cambium.following.included_files import CommittedFiles
from cambium.following.sources import lenient_matcher, matcher
from cambium.parsers.front_matter import setting
from cambium.parsers.includes import FILE_BYTES
from cambium.parsers.pages import SUFFIXES
from cambium.parsers.symbols import LANGUAGES, read_code

_OTHERS = "Others' packages, which are not this project's docs"
_SAMPLES = "Test samples, whose text is made up"
_RELEASES = "Release notes, which describe past versions and repeat the history"
_DRAFTS = "Drafts, which the site does not publish"
_REDIRECTS = "Redirects, which only point to pages that have moved"
_FORMS = "Licences, templates and lists of names, which are alike in every project"

_DOCS_FOLDER = re.compile(r"docs?|documentation|content|guides?|manual|(?:hand)?book|wiki|website")
_SITE_CONFIGS = ("conf.py", "book.toml", "antora.yml")  # these lie in the docs' own folder
_INSTALLED = {"node_modules", "site-packages"}
_VENDORED = {"vendor", "vendored", "_vendor", "third_party", "third-party"}
_PACKAGE_FILE = re.compile(
    r"(?:^|/)(?:licen[cs]e[^/]*|package\.json|go\.mod|cargo\.toml|[^/]*\.gemspec)$", re.IGNORECASE
)
_SAMPLE_FOLDERS = {"fixtures", "__fixtures__", "__snapshots__", "snapshots"}
_SAMPLE_FOLDERS |= {f"{kind}{gap}data" for kind in ("test", "sample") for gap in ("", "-", "_")}
_TEST_FOLDERS = {"test", "tests", "__tests__"}
_LIKE_TESTS = re.compile(r"tests?[-_].*|.*[-_]tests?|e2e")  # if they mostly hold something other than pages
_ABOUT_TESTS = re.compile(r"/(?:(?!samples?/|data/|examples?/|cases/)[^/]+/)?(?i:readme|contributing|testing)\.\w+")
_FORM_FOLDERS = {"issue_template", "pull_request_template"}
_FORM = re.compile(
    r"licen[cs]e(?:[-_.].*)?|copying|notice|authors|contributors|code[-_]of[-_]conduct|(?:issue|pull_request)_template"
)
_RELEASE_NOTES = re.compile(r"\.changeset|change[-_]?logs?(?:\.d)?|newsfragments|release[-_ ]?notes")
# These may be about anything, so their headings or the names of their pages must be versions.
_LIKE_RELEASE_NOTES = re.compile(r"(?:change[-_]?log|changes|history|news|releases?(?:[-_]?notes)?|whats[-_]?new)\b.*")
_HEADING = re.compile(r"^[#=]+ (.*)|^(\S.*)\n[-=~^]{3,}$", re.MULTILINE)
_RELEASE = re.compile(r"(?<![\d.])\d+\.\d+|\d{4}-\d\d-\d\d|^\d+\.")
# Deeper down, these names may be those of packages, as in com/example or pkg/build.
_NOT_SOURCE = re.compile(
    r"scripts?|build|spec|listings|docs?[-_][^/]*|website"
    r"|(?:(?!src/)[^/]+/){0,2}(?:\.[^/]*|docs?|examples?|samples?|demos?|bench\w*|dist)"
)
_TEST_FILES = ("*_test.go", "test_*.py", "*_test.py", "conftest.py", "*.test.*", "*.spec.*", "*.stories.*")
_UNREAD = (".org", ".textile", ".pod", ".rdoc", ".wiki", ".mediawiki", ".dita", ".texi", ".docx", ".odt", ".mdoc")
_UNREAD_IN_DOCS = (".txt", ".html", ".htm", ".tex", ".typ", ".pdf", ".xml", ".sgml")
_PAGE_IN_DOCS = re.compile(
    r"(?!.*(?:requirements|robots|llms|cmakelists|licen[cs]e|sitemap|/_?(?:templates|layouts|includes|static|themes?)/))"
    r"(?!.*/(?:overrides|examples?|assets|public)/).*/doc(?:s|umentation)?/"
)
_MOST_NAMED = 3  # files or folders of one name; past that, the name alone is the pattern
_SAMPLED = 24  # source files of each folder and language


class Group(NamedTuple):
    what: str  # and why
    patterns: list[str]
    pages: int


def unread(files: CommittedFiles, followed: Collection[str]) -> dict[str, int]:
    """Count, by ending, the pages in formats of which no page is followed."""
    known = {_suffix(path) for path in followed}
    endings = tuple({*SUFFIXES, *_UNREAD, *_UNREAD_IN_DOCS} - known)
    counts = Counter(
        _suffix(path)
        for path in files.paths
        if (name := path.lower()).endswith(endings) and files.blob(path)
        if not name.endswith(_UNREAD_IN_DOCS) or _PAGE_IN_DOCS.match(f"/{name}")
    )
    return dict(sorted(counts.items()))


class Survey:
    """The patterns that a first cambium.toml should have."""

    def __init__(self, files: CommittedFiles) -> None:
        self._files = files
        self._below: defaultdict[str, list[str]] = defaultdict(list)  # the files under each folder
        for path in files.paths:
            for folder in _folders(path):
                self._below[folder].append(path)
        self._verdicts: dict[str, str] = {}
        pages = [path for path in files.paths if _suffix(path) in SUFFIXES]
        reasons = {page: reason for page in pages if (reason := self._reason(page))}
        own = [page for page in pages if page not in reasons]
        copies = variants.find(own, files.paths, files.loaded)
        self._kept = [page for page in own if page not in copies]
        self.docs = sorted({f"*{posixpath.splitext(page)[1]}" for page in self._kept} or {"*.md"})
        self.left_out = [*_of_variants(copies, self._kept), *self._grouped(reasons)]

    @cached_property
    def code(self) -> list[str]:
        """Return patterns for the project's own source files, in the folders where they have documentation."""
        is_excluded = matcher([pattern for group in self.left_out for pattern in group.patterns])
        is_test = matcher(_TEST_FILES)
        groups: defaultdict[str, list[str]] = defaultdict(list)
        aside: dict[str, str] = {}
        for path in self._files.paths:
            if _suffix(path) not in LANGUAGES or is_excluded(path):
                continue
            top, slash, _ = path.partition("/")
            pattern = f"/{_literal(top)}/**/*" if slash else "/*"
            if folder := next((one for one in _folders(path) if self._holds_no_source(one)), ""):
                aside[path] = f"!/{_literal(folder)}/**"
            elif is_test(path):
                aside[path] = "!" + next(one for one in _TEST_FILES if matcher([one])(path))
            elif path not in ("setup.py", "noxfile.py") and ".config." not in path:
                groups[pattern + posixpath.splitext(path)[1]].append(path)
        chosen = sorted(pattern for pattern, paths in groups.items() if self._is_documented(paths))
        is_chosen = matcher(chosen)
        return chosen + sorted({pattern for path, pattern in aside.items() if is_chosen(path)})

    def _holds_no_source(self, folder: str) -> bool:
        return bool(_NOT_SOURCE.fullmatch(folder.lower())) or self._verdict(folder) in (_OTHERS, _SAMPLES)

    def _is_documented(self, paths: list[str]) -> bool:
        """Tell whether a third of the files, going by a sample, have a documented symbol."""
        sample, documented = paths[:: -(-len(paths) // _SAMPLED)], 0
        for path, data in self._files.contents(sample, FILE_BYTES):
            with suppress(CambiumError):
                documented += isinstance(data, bytes) and bool(read_code(path, data).sections)
        return 3 * documented >= len(sample)

    def _reason(self, page: str) -> tuple[str, str] | None:
        """Return why a page is left out, and the folder or the page that this is true of."""
        for folder in _folders(page):
            if (why := self._verdict(folder)) and not _is_guide(page, folder, why):
                return why, folder
        if any(page.startswith(home) and is_draft(page[len(home) :]) for home, is_draft in self._draft_docs):
            return _DRAFTS, page
        stem = posixpath.splitext(posixpath.basename(page))[0]
        name, is_conventional = stem.lower(), "/" not in page or stem.isupper()
        if _FORM.fullmatch(name) and (is_conventional or name.endswith("_template")):
            return _FORMS, page
        if _RELEASE_NOTES.fullmatch(name) or (is_conventional and name in ("changes", "history", "news")):
            return _RELEASES, page
        if _LIKE_RELEASE_NOTES.fullmatch(name.replace("_", "-")):
            titles = ["".join(found) for found in _HEADING.findall(self._files.loaded(page))]
            releases = sum(bool(_RELEASE.search(title)) and not re.match(r"\d+\. ", title) for title in titles)
            return (_RELEASES, page) if releases and 5 * releases >= len(titles) else None
        return None

    @cached_property
    def _draft_docs(self) -> list[tuple[str, Callable[[str], bool]]]:
        """Return the docs folder of each MkDocs site that names drafts, and a test for them."""
        found = []
        for config in (path for path in self._files.paths if posixpath.basename(path) in ("mkdocs.yml", "mkdocs.yaml")):
            drafts, home = (setting(self._files.loaded(config), name) for name in ("draft_docs", "docs_dir"))
            if isinstance(drafts, str):
                folder = posixpath.normpath(posixpath.join(posixpath.dirname(config), str(home or "docs")))
                found.append((f"{folder}/", lenient_matcher(re.sub(r" +#.*", "", drafts).splitlines())))
        return found

    def _verdict(self, folder: str) -> str:
        """Return why the pages in a folder are left out, if they are."""
        if folder not in self._verdicts:
            self._verdicts[folder] = self._judged(folder, posixpath.basename(folder).lower(), self._below[folder])
        return self._verdicts[folder]

    def _judged(self, folder: str, name: str, paths: list[str]) -> str:
        if name in _INSTALLED:
            return _OTHERS
        if name in _VENDORED:
            return "" if self._is_chapter(folder) and not any(map(_PACKAGE_FILE.search, paths)) else _OTHERS
        if name in _SAMPLE_FOLDERS | _TEST_FOLDERS or (_LIKE_TESTS.fullmatch(name) and not _mostly_pages(paths)):
            return "" if self._is_chapter(folder) and not name.startswith("__") else _SAMPLES
        if name == "_drafts":
            return _DRAFTS
        if name == "redirects" and len(paths) > _MOST_NAMED and _mostly_pages(paths) and not self._is_chapter(folder):
            return _REDIRECTS
        if name in _FORM_FOLDERS:
            return _FORMS
        if _RELEASE_NOTES.fullmatch(name) and _mostly_pages(paths):
            return _RELEASES
        numbered = (bool(_RELEASE.search(posixpath.basename(path))) for path in paths)
        return _RELEASES if _LIKE_RELEASE_NOTES.fullmatch(name) and 2 * sum(numbered) > len(paths) else ""

    def _is_chapter(self, folder: str) -> bool:
        """Tell whether a folder lies in the docs, whatever its name."""
        above = _folders(folder)
        if any(_DOCS_FOLDER.fullmatch(posixpath.basename(one).lower()) for one in above):
            return True
        homes = [*(f"{one}/" for one in above), *([""] if folder.startswith("src/") else [])]
        is_in_site = any(home + name in self._files.paths for home in homes for name in _SITE_CONFIGS)
        return is_in_site and _mostly_pages(self._below[folder])

    def _grouped(self, reasons: dict[str, tuple[str, str]]) -> list[Group]:
        groups = []
        for why in (_RELEASES, _DRAFTS, _REDIRECTS, _SAMPLES, _OTHERS, _FORMS):
            if found := [_pattern(page, place, why) for page, (reason, place) in reasons.items() if reason == why]:
                groups.append(Group(why, _shortened(set(found), self._kept), len(found)))
        return groups


def _is_guide(page: str, folder: str, why: str) -> bool:
    """Tell whether a page among tests, packages or releases explains them, as tests/README.md does."""
    name = posixpath.basename(folder).lower()
    if why == _OTHERS:
        return name in _VENDORED and bool(re.fullmatch(r"/readme\.\w+", page[len(folder) :].lower()))
    if why == _SAMPLES:
        return name not in _SAMPLE_FOLDERS and bool(_ABOUT_TESTS.fullmatch(page, len(folder)))
    return why == _RELEASES and not (_RELEASE_NOTES.fullmatch(name) or re.search(r"\d|\.\w+\.", page[len(folder) :]))


def _pattern(page: str, place: str, why: str) -> str:
    if place == page:
        return f"/{_literal(page)}"
    # Only the pages of the project's own folders are excluded, since a real page may include the other files.
    return f"/{_literal(place)}/" + (f"**/*{posixpath.splitext(page)[1]}" if why in (_SAMPLES, _RELEASES) else "")


def _of_variants(copies: dict[str, variants.Variant], kept: list[str]) -> list[Group]:
    groups = []
    for kind, what in (("version", "Other versions"), ("language", "Translations")):
        if found := sorted((one for one in copies.values() if one.kind == kind), key=lambda one: (one.rank, one.name)):
            names, mains = zip(*((one.name, one.main) for one in found), strict=True)
            names_said, mains_said = (
                one_line(_literal(", ".join(dict.fromkeys(each))), 120) for each in (names, mains)
            )
            patterns = {
                f"*{one.pattern[1:]}" if one.pattern[0] == "*" else f"/{_literal(one.pattern)}" for one in found
            }
            said = f"{what} ({names_said}), which repeat the followed {kind} ({mains_said})"
            groups.append(Group(said, _shortened(patterns, kept), len(found)))
    return groups


def _shortened(patterns: set[str], kept: list[str]) -> list[str]:
    """Replace many patterns that end alike with one, and then take back the kept pages that any of them matches."""
    names: defaultdict[str, list[str]] = defaultdict(list)
    for pattern in patterns:
        names[re.sub(r"^/(?:.*/)?(?=[^/*]+(?:/|/\*\*/[^/]*)?$)", "", pattern)].append(pattern)
    short = []
    for name, alike in names.items():
        anywhere = f"**/{name}" if "/**/" in name else name
        short += [anywhere] if len(alike) > _MOST_NAMED and not any(map(matcher([anywhere]), kept)) else alike
    return sorted(short) + [f"!/{_literal(page)}" for page in filter(matcher(short), kept)]


def _folders(path: str) -> list[str]:
    """Return the folders above a path, outermost first."""
    return [path[: slash.start()] for slash in re.finditer("/", path)]


def _suffix(path: str) -> str:
    return posixpath.splitext(path)[1].lower()


def _mostly_pages(paths: list[str]) -> bool:
    pages, code = (sum(_suffix(path) in endings for path in paths) for endings in (SUFFIXES, LANGUAGES))
    return pages > code and 10 * pages >= len(paths)


def _literal(name: str) -> str:
    """Return a pattern for a name. A character that a pattern would read otherwise is matched as any character."""
    return re.sub(r"[\\\[\]*{}\x00-\x1f\x7f]|^[!#]", "?", name)
