"""Finds the pages that are another version or a translation of the docs, from the file names and the site's config."""

import json
import locale
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import combinations
from typing import Literal, NamedTuple

_VERSIONED = re.compile(r"((?:[^/]+/)*?)(?:([^/]+)_)?versioned_docs/version-([^/]+)/")
_LOCALISED = re.compile(
    r"((?:[^/]+/)*?)i18n/([^/]+)/docusaurus-plugin-content-(docs|blog|pages)(?:-([^/]+))?/([^/]+/)?"
)
_VERSION = re.compile(
    r"(?:v|version[-_]?|release[-_]?|(?=\d+\.[\dx]))(\d{1,9}(?:\.(?:\d{1,9}|x))*)([-.]?[a-z][\w.]*)?", re.I
)
_CURRENT = ("current", "stable", "latest", "main", "master", "next", "dev")  # by preference
# Under these, a folder for each release holds that release's own news, and is no copy of the others.
_BY_RELEASE = re.compile(r"upgrad|migrat|release|change|news|blog|announce|advisor", re.IGNORECASE)
_ARCHIVE = re.compile(r"(?<![^/])_?(?:archived?|old|older|previous|legacy|versions)(?:[-_]\w+)?/$", re.IGNORECASE)
_FRONT_PAGE = re.compile(r"_?(?:index|readme)\.\w+", re.IGNORECASE)
_BOOK_SETTING = re.compile(r"""^(title|src) *= *["']([^"'\n]+)""", re.MULTILINE)
_LANGUAGE = re.compile(r"([a-z]{2})(?:[-_](?:[a-z]{2}|han[st]|latn|cyrl|419))?", re.IGNORECASE)
_COUNTRIES = {"cn", "jp", "kr", "tw", "br", "ua"}  # often written for their languages
# These are language codes, but more often name a team, a tool or a programming language.
_AMBIGUOUS = {"as", "be", "ca", "cs", "ga", "ha", "hr", "id", "is", "it", "ml", "no", "os", "pl", "sh", "so", "ts"}
_CONFIGS = re.compile(
    r"(?:mkdocs\.ya?ml|book\.toml|conf\.py|(?:hugo|config)\.(?:toml|ya?ml)|(?:docusaurus|astro|next)\.config\.\w+)$"
)
_MAIN_LANGUAGE = re.compile(
    r"""\b(?:defaultLocale|defaultContentLanguage|default_language)["']?\s*[:=]\s*["']?([\w-]+)"""
    r"""|\blocale:\s*["']?([\w-]+)["']?\s*\n(?:(?!\s*-).*\n){0,5}?\s*default:\s*true"""
    r"""|\bdefault:\s*true\s*\n(?:(?!\s*-).*\n){0,5}?\s*locale:\s*["']?([\w-]+)"""
)
_SITE_LANGUAGE = re.compile(r"""^\s*language\s*[:=]\s*["']?([\w-]+)""", re.MULTILINE)


class Variant(NamedTuple):
    """A page that is not of the current version, or not in the main language."""

    kind: Literal["version", "language"]
    name: str  # such as "1.0" or "de"
    main: str  # the name of the version or language that leads
    original: str  # the path that the page has, or would have, in that one
    pattern: str  # what excludes it and its like: a folder, a path, or a file's ending after a *
    rank: int = 1  # 1 for the newest of the other versions
    is_older: bool = False

    @property
    def notice(self) -> str:
        if self.kind == "language":
            return f"This is a translation ({self.name}), which may lag behind the original."
        return f"This is from version {self.name}, {'an older one' if self.is_older else 'not the current one'}."


def find(pages: Collection[str], paths: Collection[str], text: Callable[[str], str]) -> dict[str, Variant]:
    """Return the variants among the pages. `paths` are all committed files, and `text` reads one."""
    layout = _Layout(pages, paths, text)
    found: dict[str, Variant] = {}
    for path, variant in (*layout.docusaurus(), *layout.editions(), *layout.by_folder(), *layout.by_ending()):
        found.setdefault(path, variant)
    return found


class _Layout:
    def __init__(self, pages: Collection[str], paths: Collection[str], text: Callable[[str], str]) -> None:
        self._pages = set(pages)
        self._text = text
        self._paths = paths
        self._configs: list[str] | None = None
        self._languages: dict[str, str] = {}
        self._below: defaultdict[str, set[str]] = defaultdict(set)  # the pages' paths from each folder
        self._folders: defaultdict[str, set[str]] = defaultdict(set)  # the names of the folders in each
        for path in pages:
            folder = ""
            for name in path.split("/")[:-1]:
                self._folders[folder].add(name)
                folder += f"{name}/"
                self._below[folder].add(path[len(folder) :])
        self._below[""] = self._pages

    def docusaurus(self) -> Iterator[tuple[str, Variant]]:
        sites: defaultdict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        for folder in sorted(self._below):
            if found := _VERSIONED.fullmatch(folder):
                sites[found[1], found[2] or ""][found[3]] = folder
        for path in sorted(self._pages):
            if found := _LOCALISED.match(path):
                site, language, plugin, instance, version = found.groups("")
                main, rest = self._main_language(site), path[found.end() :]
                if plugin != "docs":
                    home = f"{site}{'src/pages' if plugin == 'pages' else instance or 'blog'}/{version}"
                else:
                    released = sites.get((site, instance), {})
                    home = released.get(version.removeprefix("version-")[:-1]) or f"{site}{instance or 'docs'}/"
                if language != main:
                    yield path, Variant("language", language, main, home + rest, f"{site}i18n/{language}/")
        for (site, instance), versions in sites.items():
            yield from self._docusaurus_versions(site, instance, versions)

    def _docusaurus_versions(self, site: str, instance: str, folders: dict[str, str]) -> Iterator[tuple[str, Variant]]:
        try:
            listed = [str(name) for name in json.loads(self._text(f"{site}{instance and instance + '_'}versions.json"))]
        except (ValueError, TypeError, RecursionError):
            listed = []
        names = list(dict.fromkeys(name for name in (*listed, *_newest_first(folders)) if name in folders))
        config = "\n".join(self._text(path) for path in self._configs_for(site) if "docusaurus" in path)
        config = re.sub(r"(?m)^\s*//.*", "", config)
        named = [posixpath.normpath(site + path) + "/" for path in re.findall(r"\bpath:\s*['\"]([^'\"]+)", config)]
        newest = self._below[folders[names[0]]]
        homes = [home for home in (f"{site}{instance or 'docs'}/", *named, "docs/") if home in self._below]
        home = max(homes, key=lambda home: len(self._below[home] & newest), default="")
        if home and (home == f"{site}{instance or 'docs'}/" or self._below[home] & newest):
            folders, names = {**folders, "current": home}, ["current", *names]
        chosen = [name for name in re.findall(r"\blastVersion:\s*['\"]([^'\"]+)", config) if name in folders]
        is_hidden = "current" in folders and re.search(r"\bincludeCurrentVersion:\s*false", config)
        yield from self._versions({name: folders[name] for name in names}, [*chosen, names[bool(is_hidden)]][0])

    def editions(self) -> Iterator[tuple[str, Variant]]:
        """Yield the pages of each mdBook that lies inside another and has its title."""
        homes = [folder for folder in sorted(self._below) if f"{folder}book.toml" in self._paths]
        books = {home: dict(reversed(_BOOK_SETTING.findall(self._text(f"{home}book.toml")))) for home in homes}
        for outer, inner in combinations(homes, 2):
            title, source = books[outer].get("title"), posixpath.normpath(outer + books[outer].get("src", "src")) + "/"
            is_apart = inner.startswith(outer) and source in self._below and not source.startswith(inner)
            if is_apart and title and books[inner].get("title") == title:
                for rest in self._below[inner]:
                    name, original = posixpath.basename(inner[:-1]), source + rest.removeprefix("src/")
                    yield inner + rest, Variant("version", name, "current", original, inner)

    def _versions(self, folders: dict[str, str], main: str) -> Iterator[tuple[str, Variant]]:
        """Yield the pages of each folder but the main one. The folders are by name, newest first."""
        lead = list(folders).index(main)
        for rank, (name, folder) in enumerate(folders.items()):
            label = "next" if name == "current" else name.removeprefix("version-")
            for rest in self._below[folder] if name != main else ():
                yield (
                    folder + rest,
                    Variant("version", label, main, folders[main] + rest, folder, rank + 1, rank > lead),
                )

    def by_folder(self) -> Iterator[tuple[str, Variant]]:
        """Yield the pages in sibling folders that are named for languages or versions, and repeat the same pages."""
        for parent, names in sorted(self._folders.items()):
            yield from self._language_folders(parent, sorted(filter(_is_language, names)))
        for parent, names in sorted(self._folders.items()):
            numbered = _newest_first(name for name in names if _VERSION.fullmatch(name))
            if numbered and not (_BY_RELEASE.search(parent) or parent.endswith("versioned_docs/")):
                ordered = [*(name for name in _CURRENT if name in names), *numbered]
                released = [name for name in ordered if name in _CURRENT[:3] or re.fullmatch(r"\D*[\d.x]+", name)]
                main = (released or ordered)[0]
                alike = [name for name in ordered if self._repeats(f"{parent}{name}/", f"{parent}{main}/")]
                ahead = sorted(alike, key=lambda name: name not in _CURRENT[3:])
                folders = {name: f"{parent}{name}/" for name in ahead}
                if main in numbered and (home := self._unnumbered(parent, numbered)):
                    folders, main = {"current": home} | {name: f"{parent}{name}/" for name in numbered}, "current"
                yield from self._versions(folders, main)

    def _unnumbered(self, parent: str, numbered: list[str]) -> str:
        """Return the folder that has the current pages, where only past versions have numbered folders within it."""
        home = _ARCHIVE.sub("", parent)
        # Beside docs/ alone, docs/v2/ is as likely to be the next version as a past one.
        if home == parent and not re.match(r"\D*[01]\b", numbered[-1]):
            return ""
        for folder in filter(None, (home, f"{home}docs/")):
            own = {page for page in self._below[f"{parent}{numbered[0]}/"] if not _FRONT_PAGE.fullmatch(page)}
            if own and 2 * len(own & self._below.get(folder, set())) >= len(own):
                return folder
        return ""

    def _language_folders(self, parent: str, names: list[str]) -> Iterator[tuple[str, Variant]]:
        if not names:
            return
        main = self._main_language(parent)
        home = next((f"{parent}{name}/" for name in names if _same_language(name, main)), parent)
        copies = [name for name in names if f"{parent}{name}/" != home and self._repeats(f"{parent}{name}/", home)]
        if home != parent or not _AMBIGUOUS.issuperset(copies):
            for name in copies:
                folder = f"{parent}{name}/"
                for rest in self._below[folder]:
                    yield folder + rest, Variant("language", name, main, home + rest, folder)

    def by_ending(self) -> Iterator[tuple[str, Variant]]:
        """Yield pages such as README.de.md or README_zh-CN.md, where the original is beside them."""
        groups: defaultdict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        for path in sorted(self._pages):
            stem, suffix = posixpath.splitext(path)
            endings = (re.search(rf"[._-](?i:{form})$", stem) for form in (r"[a-z]{2}[-_][a-z]{2,4}", "[a-z]{2}"))
            found = next((one for one in endings if one and _is_language(one[0][1:])), None)
            if found and (found[0][0] == "." or posixpath.basename(stem[: found.start()]).isupper()):
                groups[stem[: found.start()], suffix][found[0]] = path
        clear = (group for group in groups.values() if any(one[1:].lower() not in _AMBIGUOUS for one in group))
        certain = {ending for group in clear for ending in group}
        for (stem, suffix), group in groups.items():
            main = self._main_language(stem[: stem.rfind("/") + 1])
            named = [path for ending, path in group.items() if _same_language(ending[1:], main)]
            original = next((path for path in (*named, stem + suffix) if path in self._pages), "")
            for ending, path in group.items():
                if original not in ("", path) and ending in certain:
                    pattern = f"*{ending}{suffix}" if ending[0] == "." else path
                    yield path, Variant("language", ending[1:], main, original, pattern)

    def _repeats(self, folder: str, original: str) -> bool:
        """Tell whether half of the pages of the smaller folder are in both."""
        own, other = self._below[folder], self._below[original]
        return 2 * len(own & other) >= min(len(own), len(other))

    def _configs_for(self, folder: str) -> list[str]:
        """Return the generators' configs in the nearest folder that has any, from this one up."""
        if self._configs is None:
            self._configs = [path for path in self._paths if _CONFIGS.match(path, path.rfind("/") + 1)]
        above = [(home, path) for path in self._configs if folder.startswith(home := path[: path.rfind("/") + 1])]
        nearest = max((home for home, _ in above), key=len, default="")
        return [path for home, path in above if home == nearest]

    def _main_language(self, folder: str) -> str:
        if folder not in self._languages:
            config = "\n".join(map(self._text, self._configs_for(folder)))
            found = _MAIN_LANGUAGE.search(config) or _SITE_LANGUAGE.search(config)
            name = "".join(found.groups("")) if found else ""
            self._languages[folder] = name if _is_language(name) else "en"
        return self._languages[folder]


def _is_language(name: str) -> bool:
    found = _LANGUAGE.fullmatch(name)
    code = found[1].lower() if found else ""
    return bool(code) and (code in locale.locale_alias or code in _COUNTRIES)


def _same_language(name: str, main: str) -> bool:
    name, main = (code.lower().replace("_", "-") for code in (name, main))
    return name in (main, main[:2]) or name[:2] == main


def _newest_first(names: Iterable[str]) -> list[str]:
    def key(name: str) -> tuple[list[int], bool, str]:
        found = _VERSION.fullmatch(name) or _VERSION.fullmatch(f"v{name}")
        numbers = [int(part.lower().replace("x", "999999")) for part in found[1].split(".")] if found else []
        return numbers, not (found and found[2]), name

    return sorted(names, key=key, reverse=True)
