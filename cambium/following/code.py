"""Decides which symbols of which source files are served: those under `code`, and those that a page shows."""

import json
import posixpath
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from cambium.base.text import digest
from cambium.following.included_files import CommittedFiles
from cambium.following.sources import Sources, lenient_matcher
from cambium.parsers.page import Reference

if TYPE_CHECKING:
    from cambium.parsers.symbols_python import Module

_GENERATED = re.compile(r"^([^\s#]\S*)\s.*(?<![-!])\blinguist-generated(?:=true)?(?:\s|$)", re.MULTILINE)
_MOST_HOPS = 8  # from a name to the module that defines it


class _Members(NamedTuple):
    """These are the members that a directive shows."""

    which: bool | tuple[str, ...]  # all public ones, none, or those named
    inherited: bool


def named_files(files: CommittedFiles, sources: Sources) -> list[str]:
    """Return the files that `code` takes in, without those that .gitattributes marks as generated."""
    if not sources.code:
        return []
    is_generated = lenient_matcher(_GENERATED.findall(files.loaded(".gitattributes")))
    return [path for path in files.paths if sources.follows_code(path) and not is_generated(path)]


def shown_symbols(references: Iterable[Reference], files: CommittedFiles, before: Mapping[str, Any]) -> dict[str, Any]:
    """Return the names that directives show, by file, under "names". The rest tells when that can be used again."""
    references = list(references)
    paths = [path for path in files.paths if path.endswith(".py") and files.blob(path)] if references else []
    basis = digest(json.dumps(references), *paths)
    if before.get("basis") == basis and all(files.blob(path) == blob for path, blob in before["uses"].items()):
        return dict(before)
    resolver = _Resolver(files, paths)
    for name, module, members, inherited in references:
        wanted = _Members(members if isinstance(members, bool) else tuple(members), inherited)  # the cache has lists
        if not (module and resolver.show(f"{module}.{name}", wanted)):
            resolver.show(name, wanted)
    uses = {path: files.used_blob(path) for path in resolver.modules}
    return {"basis": basis, "uses": uses, "names": {path: sorted(names) for path, names in resolver.names.items()}}


class _Resolver:
    """Follows a dotted name to its definition through the imports that re-export it, without importing anything."""

    def __init__(self, files: CommittedFiles, paths: list[str]) -> None:
        self._files = files
        self._paths = paths
        self._answers: dict[tuple[str, _Members], bool] = {}
        self.modules: dict[str, Module | None] = {}
        self.names: dict[str, set[str]] = {}

    @cached_property
    def _by_name(self) -> dict[str, str]:
        """Return the paths by module name. A name starts at a folder that is no package, and the shallowest wins."""
        packages = {posixpath.dirname(path) for path in self._paths if path.endswith("/__init__.py")}
        found: dict[str, str] = {}
        for path in sorted(self._paths, key=lambda path: ("test" in path.partition("/")[0], path.count("/"))):
            parts = path.removesuffix(".py").removesuffix("/__init__").split("/")
            for start in range(len(parts)):
                found.setdefault(".".join(parts[start:]), path)
                if "/".join(parts[: start + 1]) in packages and parts[start] != "src":
                    break
        return found

    def show(self, name: str, members: _Members, hops: int = _MOST_HOPS) -> bool:
        """Note the symbols that a directive with this name shows, and tell whether the name was found."""
        if (name, members) not in self._answers and hops:
            self._answers[name, members] = False  # modules may import each other
            self._answers[name, members] = self._show(name.split("."), members, hops - 1)
        return self._answers.get((name, members), False)

    def _show(self, parts: list[str], members: _Members, hops: int) -> bool:
        cut = next((cut for cut in range(len(parts), 0, -1) if ".".join(parts[:cut]) in self._by_name), 0)
        home, inner = ".".join(parts[:cut]), ".".join(parts[cut:])
        if not cut or not (module := self._module(path := self._by_name[home])):
            return False
        if inner and inner not in module.names:
            first, dot, rest = inner.partition(".")
            origins = [module.imports[first] + dot + rest] if first in module.imports else []
            origins += [origin + inner for origin in module.star_imports]
            origins += [base + dot + rest for base in _bases(module, home, first)]
            return any(self.show(_absolute(origin, home, path), members, hops) for origin in origins)
        prefix = f"{inner}." if inner else ""
        below = (name.removeprefix(prefix) for name in module.names if name.startswith(prefix))
        which = members.which
        listed = which if isinstance(which, tuple) else () if inner or not which else tuple(module.exported)
        shown = [name for name in below if _is_member(name, listed or which)]
        self.names.setdefault(path, set()).update([inner, f"{prefix}__init__"], (prefix + name for name in shown))
        for name in listed:
            if prefix + name not in module.names:  # it is imported or inherited
                self.show(f"{home}.{prefix}{name}", members._replace(which=True), hops)
        for name in [inner, *(prefix + name for name in shown)] if members.inherited and which else ():
            for base in _bases(module, home, name):
                self.show(base, members if name == inner else members._replace(which=True), hops)
        return True

    def _module(self, path: str) -> "Module | None":
        from cambium.parsers.symbols_python import Module

        if path not in self.modules:
            folder = posixpath.dirname(path)  # git is asked once for the modules beside it too
            self._files.load(other for other in self._paths if posixpath.dirname(other) == folder)
            try:
                self.modules[path] = Module(self._files.loaded(path))
            except SyntaxError:
                self.modules[path] = None
        return self.modules[path]


def _bases(module: "Module", home: str, name: str) -> list[str]:
    """Return the names to try for the base classes of a class in the module `home`, where `import a.b` is not noted."""
    return [written for base in module.bases.get(name, ()) for written in (f"{home}.{base}", base)]


def _is_member(name: str, members: bool | tuple[str, ...]) -> bool:
    first, *rest = name.split(".")
    if isinstance(members, tuple):
        return first in members and all(map(_is_public, rest))
    return members and all(map(_is_public, (first, *rest)))


def _is_public(name: str) -> bool:
    return name == "__init__" or not name.startswith("_")


def _absolute(origin: str, home: str, path: str) -> str:
    """Resolve a relative import in the module `home`."""
    if not (level := len(origin) - len(origin.lstrip("."))):
        return origin
    parts = home.split(".")
    return ".".join([*parts[: len(parts) - level + path.endswith("__init__.py")], origin[level:]])
