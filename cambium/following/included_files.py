"""Reads pages, and the files that they include, from one commit."""

import posixpath
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cached_property

from cambium.base.errors import CambiumError
from cambium.following.lineage import PAGE_BYTES
from cambium.following.repository import Repository
from cambium.following.sources import LINK, Sources
from cambium.parsers import includes, pages
from cambium.parsers.decoding import decoded
from cambium.parsers.page import Page

_ABSENT = "absent"  # stands for the blob of a file that a partial clone lacks, so that its pages are read again
_MOST_LINKS = 8  # on the way to one file, since links may form a cycle


class CommittedFiles:
    """These are the regular files of a commit that the user has not excluded. Nothing else can be included."""

    def __init__(self, repository: Repository, commit: str, sources: Sources) -> None:
        listed = repository.files(commit)
        self._repository = repository
        self._commit = commit
        self._blobs = {path: blob for path, blob in listed.items() if blob}
        self._has_links = len(listed) > len(self._blobs)
        self._sources = sources
        self._texts: dict[str, str | None] = {}  # by path
        self._absent: set[str] = set()
        self._uses: dict[str, str] = {}  # by the page that is being read
        self._wanted: set[str] = set()

    @property
    def paths(self) -> Collection[str]:
        return self._blobs.keys()

    def blob(self, path: str) -> str:
        return self._blobs[path] if path in self._blobs and not self._sources.excludes(path) else ""

    def used_blob(self, path: str) -> str:
        return _ABSENT if path in self._absent else self.state(path)

    def state(self, path: str) -> str:
        """Return the blob of a file that a directive names, or where its path leads if that is through a link."""
        real = self._real_path(path)
        return self.blob(path) if real == path else LINK + real

    def find(self, path: str) -> str:
        real = self._real_path(path)
        self._uses |= {one: self.used_blob(one) for one in (path, real)}
        return real if self.blob(real) else ""

    def _real_path(self, path: str) -> str:
        """Follow links within the commit. One that leaves the repository leads to no committed file."""
        for _ in range(_MOST_LINKS):
            if path in self._blobs or not self._has_links or self._sources.excludes(path):
                break
            link = path
            while link.strip("/") and link not in self._links:
                link = posixpath.dirname(link)
            if link not in self._links:
                break
            path = posixpath.normpath(posixpath.join(posixpath.dirname(link), self._links[link]) + path[len(link) :])
        return path

    @cached_property
    def _links(self) -> dict[str, str]:
        return self._repository.links(self._commit)

    def text(self, path: str) -> str | None:
        """Return None also for a file that is not loaded yet. The page that asked is then read again."""
        if path not in self._texts:
            self._wanted.add(path)
        return self._texts.get(path)

    def loaded(self, path: str) -> str:
        """Return a file's text at once, even if it is excluded; or nothing if it cannot be read."""
        self.load([path] if path in self._blobs else [])
        return self._texts.get(path) or ""

    def load(self, paths: Iterable[str]) -> None:
        wanted = [path for path in paths if path not in self._texts]
        self._texts |= dict.fromkeys(wanted)
        for path, data in self.contents(wanted, includes.FILE_BYTES):
            if isinstance(data, bytes) and not pages.is_lfs_pointer(data):
                with suppress(CambiumError):
                    self._texts[path] = decoded(data, path, lambda line: None)

    def pages(self, paths: Iterable[str]) -> Iterator[tuple[str, Page | str, dict[str, str]]]:
        """Yield each path with its page or the reason why it has none, and the blobs of the files that it looked for.

        Pages are read in rounds, so that git is asked once for all that one round of them includes.
        """
        waiting = list(paths)
        while waiting:
            again, wanted = [], set()
            for path, data in self.contents(waiting, PAGE_BYTES):
                self._uses, self._wanted = {}, set()
                try:
                    page = data if isinstance(data, str) else pages.read_page(path, data, self)
                except CambiumError as error:
                    page = str(error)
                if self._wanted:
                    again.append(path)
                    wanted |= self._wanted
                else:
                    yield path, page, self._uses
            self.load(wanted)
            waiting = again

    def contents(self, paths: Iterable[str], most: int) -> Iterator[tuple[str, bytes | str]]:
        """Yield each path with its bytes, or with the reason why they cannot be had."""
        blobs = {path: self._blobs[path] for path in paths}
        sizes = self._repository.sizes(blobs.values())
        by_blob: dict[str, list[str]] = {}
        for path, blob in blobs.items():
            if blob not in sizes:
                self._absent.add(path)
                yield path, f"{path} is not in this partial clone. Check it out."
            elif sizes[blob] > most:
                yield path, f"{path} is larger than the limit of {most >> 20} MB. Split or exclude it."
            else:
                by_blob.setdefault(blob, []).append(path)
        for blob, data in self._repository.read({blob: sizes[blob] for blob in by_blob}):
            yield from ((path, data) for path in by_blob[blob])
