"""Gives a section its id from the place where history first shows it, so that every clone finds the same one."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import islice
from typing import Any, NamedTuple

from cambium.base.errors import CambiumError
from cambium.base.git_command import GitTimeoutError
from cambium.following import places
from cambium.following.places import Placed
from cambium.following.repository import Change, Repository
from cambium.following.sources import Sources
from cambium.parsers.pages import typed_sections

PAGE_BYTES = 5 * 1024 * 1024
# A first look at a long history spends its effort on the newest commits.
_MOST_COMMITS = 20_000
_COMPARED_BYTES = 64 * 1024 * 1024
_PARSED_BYTES = {"edit": 4 * 1024 * 1024, "rename": 32 * 1024 * 1024}
_AT_ONCE = 200  # commits
# Any line that could be a heading, in any format. It only tells which edits are worth parsing.
_HEADING_LIKE = re.compile(
    rb"\n(?: {0,3}#[^\r\n]*|=+ [^\r\n]*| *\"#[^\r\n]*|[^\r\n]++(?=\r?\n[-=~^\"'`*+#:._]{2,}+[ \r]*\n))"
)


class Step(NamedTuple):
    """What one commit did to the pages."""

    commit: str
    seconds: int
    paths: list[str]
    moves: list[tuple[str, str]]


@dataclass
class Lineage:
    dates: dict[str, str] = field(default_factory=dict)  # of each page's last change
    ids: dict[str, str] = field(default_factory=dict)  # by place, where a section has come or gone
    former: dict[str, str] = field(default_factory=dict)  # ids, by the places that their sections have left

    def id_at(self, place: str) -> str:
        return self.ids.get(place) or f"d-{place}"


def update(kept: dict[str, Any], repository: Repository, sources: Sources, head: str) -> None:
    """Bring the steps in `kept` to this head, looking only at the commits that are new to them."""
    is_whole = not (repository.boundary or repository.is_partial)
    earlier = kept.get("head", "") if kept.get("is_whole") == is_whole else ""
    if earlier == head:
        return
    reader = _Reader(repository, sources)
    steps = [Step(*step) for step in kept.get("steps", [])]
    if not repository.has(earlier):
        steps = reader.steps(head)
    elif is_whole:
        dropped = set(repository.listed(earlier, f"^{head}"))
        steps = [step for step in steps if step.commit not in dropped] + reader.steps(head, f"^{earlier}")
        if reader.adopted:  # a page came from outside the patterns, where its past was not looked at
            steps = _Reader(repository, sources).steps(head)
    else:  # the commits between may be missing, but this clone has had both ends checked out
        seconds = int(repository.listed("--timestamp", "-1", head)[0].split()[0])
        steps += reader.examined({head: seconds}, {head: repository.difference(earlier, head)})
    kept.update(head=head, is_whole=is_whole, steps=steps)


def replayed(kept: Mapping[str, Any]) -> Lineage:
    lineage = Lineage()
    latest: dict[str, int] = {}
    went: dict[str, str] = {}
    for commit, seconds, paths, moves in kept["steps"]:
        latest |= dict.fromkeys(paths, seconds)
        # A cherry-pick repeats a move, and must not overwrite the id that has arrived.
        moved = [(old, new, lineage.id_at(old)) for old, new in moves if went.get(old) != new or _chained(old, moves)]
        for old, new, section_id in moved:
            lineage.ids[old] = f"d-{places.digest(old, commit)}"  # for whatever is written there next
            lineage.former[old], went[old] = section_id, new
        for _, new, section_id in moved:
            lineage.ids[new] = section_id
            went.pop(new, None)
    lineage.dates = {path: datetime.fromtimestamp(seconds, UTC).isoformat() for path, seconds in latest.items()}
    return lineage


def _chained(place: str, moves: list[tuple[str, str]]) -> bool:
    """Tell whether a move is part of a shift, as when a section is put in front of others with the same heading."""
    return any(place == new for _, new in moves)


class _Reader:
    def __init__(self, repository: Repository, sources: Sources) -> None:
        self.adopted: set[str] = set()  # former paths of pages, which the patterns do not take in
        self._repository = repository
        self._sources = sources
        self._follows: dict[str, bool] = {}
        self._to_compare = _COMPARED_BYTES
        self._to_parse = dict(_PARSED_BYTES)
        self._parsed: dict[tuple[str, str], list[Placed]] = {}

    def steps(self, *revisions: str) -> list[Step]:
        options = "--no-merges", "--date-order", "--timestamp", f"--max-count={_MOST_COMMITS}"
        try:
            rows = map(str.split, self._repository.listed(*options, *revisions))
            times = {commit: int(seconds) for seconds, commit in rows}
            return self.examined(times, self._repository.changes(list(times)))
        except GitTimeoutError:  # a vast history then counts as a shallow one, and the pages are still served
            return []

    def examined(self, times: dict[str, int], changes: dict[str, list[Change]]) -> list[Step]:
        """Take commits newest first, and return steps oldest first."""
        pages = {
            commit: found
            for commit in times
            if (found := [change for change in changes.get(commit, ()) if self._sources.could_be_page(change.path)])
        }
        blobs = (blob for found in pages.values() for change in found for blob in change[1:])
        sizes = {blob: size for blob, size in self._repository.sizes(blobs).items() if size <= PAGE_BYTES}
        steps: list[Step] = []
        while pages:
            steps += self._next_steps(pages, times, sizes)
        # Source files are only dated: a symbol's id comes from its file and its name.
        found_steps = {step.commit: step for step in steps}
        for commit, seconds in times.items() if self._sources.code else ():
            if paths := [change.path for change in changes.get(commit, ()) if self._sources.follows_code(change.path)]:
                found_steps.setdefault(commit, Step(commit, seconds, [], [])).paths.extend(paths)
        return [found_steps[commit] for commit in reversed(times) if commit in found_steps]

    def _next_steps(self, pages: dict[str, list[Change]], times: dict[str, int], sizes: dict[str, int]) -> list[Step]:
        """Take some commits off the front of `pages`, whose blobs are read together."""
        commits = list(islice(pages, _AT_ONCE))
        wanted: dict[str, int] = {}
        for change in (change for commit in commits for change in self._worth_reading(pages[commit])):
            new = {blob: sizes[blob] for blob in change[1:] if blob in sizes and blob not in wanted}
            self._to_compare -= sum(new.values())
            wanted |= new
        data = dict(self._repository.read(wanted))
        self._parsed.clear()
        steps, adopted = [], len(self.adopted)
        for commit in commits:
            changes = pages.pop(commit)
            if paths := [change.path for change in changes if change.after and self._matters(change.path)]:
                readable = [change for change in changes if all(blob in data for blob in change[1:] if blob)]
                steps.append(Step(commit, times[commit], paths, self._moves(readable, data)))
            if len(self.adopted) > adopted:  # more of the older blobs matter than were read
                break
        return steps

    def _worth_reading(self, changes: list[Change]) -> list[Change]:
        """Return the changes to pages, and the deletions, since a deleted file may be a page under its old name."""
        if self._to_compare <= 0 and not (_has_rename(changes) and self._to_parse["rename"] > 0):
            return []
        found = [change for change in changes if not change.after or self._matters(change.path)]
        return found if any(change.before for change in found) and any(change.after for change in found) else []

    def _moves(self, changes: list[Change], data: dict[str, bytes]) -> list[tuple[str, str]]:
        changes = [
            change
            for change in changes
            if (not change.after or self._matters(change.path))
            and not (change.before and change.after and _keeps_headings(data[change.before], data[change.after]))
        ]
        kind = "rename" if _has_rename(changes) else "edit"
        if self._to_parse[kind] <= 0 or not all(any(change[side] for change in changes) for side in (1, 2)):
            return []
        before = [one for path, blob, _ in changes if blob for one in self._placed(path, blob, data[blob], kind)]
        after = [one for path, _, blob in changes if blob for one in self._placed(path, blob, data[blob], kind)]
        moves = places.moves(before, after)
        left = {old for old, _ in moves}
        self.adopted |= {one.path for one in before if one.place in left and not self._matters(one.path)}
        return moves

    def _placed(self, path: str, blob: str, data: bytes, kind: str) -> list[Placed]:
        if (path, blob) not in self._parsed:
            self._to_parse[kind] -= len(data)
            try:
                self._parsed[path, blob] = places.placed(path, typed_sections(path, data))
            except CambiumError:
                self._parsed[path, blob] = []
        return self._parsed[path, blob]

    def _matters(self, path: str) -> bool:
        if path not in self._follows:
            self._follows[path] = self._sources.follows(path)
        return self._follows[path] or path in self.adopted


def _has_rename(changes: list[Change]) -> bool:
    return not all(change.before for change in changes) and not all(change.after for change in changes)


def _keeps_headings(before: bytes, after: bytes) -> bool:
    return _HEADING_LIKE.findall(b"\n" + before) == _HEADING_LIKE.findall(b"\n" + after)
