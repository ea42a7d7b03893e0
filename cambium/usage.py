"""Recall counts: appended to a journal at once, and folded into the stores later, exactly once.

The journal is this clone's running total for each item, and only grows. An item records how much of each clone's
total it has taken in (`trust.recalls_by_clone`), so folding adds only the difference. A fold that is repeated,
interrupted or raced therefore counts nothing twice, and the record travels with the item when it is promoted.
"""

import json
import secrets
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from pydantic import BaseModel, ValidationError

from cambium import files
from cambium.home import Home
from cambium.items import Item

_COMPACT_AFTER_LINES = 2_000  # beyond one line for each item


class _Line(BaseModel):
    ids: list[str]
    recalls: int
    projects: list[str]
    marks: list[str] = []


@dataclass
class _Tally:
    recalls: int = 0
    projects: dict[str, None] = field(default_factory=dict)
    marks: dict[str, None] = field(default_factory=dict)


class Journal:
    def __init__(self, home: Home) -> None:
        self.path = home.path / "usage.jsonl"
        self._home = home
        self._lock_file = home.path / "usage.lock"
        self._reading = threading.RLock()
        self._identity: files.FileIdentity | None = None
        self._start_over(b"")

    def record(self, item_ids: list[str], project: str, mark: str = "") -> None:
        """One recall for each item. With a mark (`agent|day`), it counts only if the item lacks that mark."""
        line = _Line(ids=item_ids, recalls=0 if mark else 1, projects=[project], marks=[mark] if mark else [])
        if not self._clone:
            self._home.create()
        with files.locked(self._lock_file):
            self.refresh()
            if not self._clone:
                files.replace(self.path, _header(secrets.token_hex(5)))
            with self.path.open("ab") as file:
                # The leading newline closes a line that a crash or a full disk cut short.
                file.write(b"\n" + json.dumps(line.model_dump()).encode() + b"\n")
        self.refresh()

    def refresh(self) -> None:
        """Take in what any process has appended."""
        with self._reading:
            identity = files.identity(self.path)
            if identity == self._identity:
                return
            with suppress(FileNotFoundError), self.path.open("rb") as file:
                if (header := file.readline()) != self._header or (identity and identity[1] < self._offset):
                    self._start_over(header)
                file.seek(self._offset)
                complete, newline, _ = file.read().rpartition(b"\n")
                self._offset += len(complete) + len(newline)
                self._take_in(filter(None, complete.split(b"\n")))
            if identity is None:
                self._start_over(b"")
            self._identity = identity

    def counted(self, item: Item) -> Item:
        """The item with the recalls that it has not taken in yet; the same object if there are none."""
        with self._reading:
            tally = self._tallies.get(item.id)
            if tally is None:
                return item
            trust = item.trust
            gained = max(0, tally.recalls - trust.recalls_by_clone.get(self._clone, 0))
            marks = [mark for mark in tally.marks if mark not in trust.recall_marks]
            projects = [project for project in tally.projects if project not in trust.projects]
            if not (gained or marks or projects):
                return item
            trust = trust.changed(recalls=trust.recalls + gained + len(marks), projects=trust.projects + projects)
            if gained:
                trust = trust.changed(recalls_by_clone=trust.recalls_by_clone | {self._clone: tally.recalls})
            if marks:
                trust = trust.changed(recall_marks=trust.recall_marks + marks)
            return item.changed(trust=trust)

    def owed(self, lookup: Callable[[str], Item | None]) -> list[Item]:
        """The counted form of each item that `lookup` finds and that lacks some recalls."""
        self.refresh()
        with self._reading:
            recalled = list(self._tallies)
        found = [item for item in map(lookup, recalled) if item is not None]
        return [counted for item in found if (counted := self.counted(item)) is not item]

    def compact(self, lookup: Callable[[str], Item | None]) -> None:
        """Rewrite a long journal as one line for each item, without the marks that are stored by now."""
        if self._lines <= len(self._tallies) + _COMPACT_AFTER_LINES:
            return
        with files.locked(self._lock_file), self._reading:
            self.refresh()
            lines = [_header(self._clone)]
            for item_id, tally in self._tallies.items():
                stored = lookup(item_id)
                marks = [mark for mark in tally.marks if not stored or mark not in stored.trust.recall_marks]
                line = _Line(ids=[item_id], recalls=tally.recalls, projects=list(tally.projects), marks=marks)
                lines.append(json.dumps(line.model_dump()).encode() + b"\n")
            files.replace(self.path, b"".join(lines))
            self.refresh()

    def _start_over(self, header: bytes) -> None:
        self._header = header
        self._offset = len(header)
        self._lines = 0
        self._tallies: dict[str, _Tally] = {}
        try:
            self._clone = str(json.loads(header)["clone"])
        except (ValueError, KeyError, TypeError):
            self._clone = ""  # the next recall starts a journal under a new name, so no total runs backwards

    def _take_in(self, lines: Iterable[bytes]) -> None:
        for text in lines if self._clone else ():
            try:
                line = _Line.model_validate(json.loads(text))
            except (ValueError, ValidationError):
                continue
            self._lines += 1
            for item_id in line.ids:
                tally = self._tallies.setdefault(item_id, _Tally())
                tally.recalls += line.recalls
                tally.projects |= dict.fromkeys(line.projects)
                tally.marks |= dict.fromkeys(line.marks)


def _header(clone: str) -> bytes:
    # The edition tells readers that the file was rewritten, even if it has the old inode.
    return json.dumps({"clone": clone, "edition": secrets.token_hex(4)}).encode() + b"\n"
