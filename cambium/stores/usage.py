"""Recall counts: appended to a journal at once, and folded into the stores later, exactly once.

The journal keeps this clone's running total for each item, under a key that no other clone has. An item records how
much of each key's total it has taken in (`trust.recalls_by_clone`), so folding adds only the difference. A fold that
is repeated, interrupted or raced therefore counts nothing twice, and the record travels with a promoted item.

A total must never run backwards, so the key changes whenever totals are forgotten or the folder is copied.
"""

import hashlib
import json
import os
import secrets
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from pydantic import BaseModel, NonNegativeInt

from cambium.base import files
from cambium.config.home import Home
from cambium.notes.items import Item, Trust

Lookup = Callable[[str], Item | None]
_SPARE_LINES = 2_000  # beyond one for each item
_SPARE_ITEMS = 1_000  # that are in no store; they may come back, and forgetting them costs a new key


class _Line(BaseModel):
    ids: list[str]
    recalls: dict[str, NonNegativeInt]  # by key
    projects: list[str]
    marks: list[str]

    def text(self) -> bytes:
        return json.dumps(self.model_dump()).encode() + b"\n"


@dataclass(slots=True)
class _Tally:
    recalls: dict[str, int] = field(default_factory=dict)
    projects: dict[str, None] = field(default_factory=dict)
    marks: dict[str, None] = field(default_factory=dict)

    def beyond(self, trust: Trust) -> tuple[dict[str, int], list[str], list[str]]:
        """The totals, marks and projects that an item has not taken in."""
        return (
            {key: total for key, total in self.recalls.items() if total > trust.recalls_by_clone.get(key, 0)},
            [mark for mark in self.marks if mark not in trust.recall_marks],
            [project for project in self.projects if project not in trust.projects],
        )


class Journal:
    def __init__(self, home: Home) -> None:
        self._file = home.kept("usage.jsonl")
        self.path = self._file.path
        self.version = 0  # rises whenever this process sees the journal change
        self._home = home
        self._reading = threading.RLock()
        self._identity: files.FileIdentity | None = None
        self._start_over(b"")

    def record(self, item_ids: list[str], project: str, mark: str = "") -> None:
        """One recall for each item. With a mark (`agent|day`), it counts only if the item lacks that mark."""
        with self._file.locked():
            self._catch_up()
            if not self._name:
                self._rewrite(secrets.token_hex(8), self._tallies, lambda item_id: None)
            recalls, marks = ({}, [mark]) if mark else ({self._key: 1}, [])
            line = _Line(ids=item_ids, recalls=recalls, projects=[project], marks=marks)
            self._file.append(b"\n" + line.text())  # the newline closes a line that a crash or a full disk cut short
        self.refresh()

    def refresh(self) -> None:
        """Take in what any process has appended. A journal that cannot be read must not stop a recall."""
        self._file.recover()
        with suppress(OSError):
            self._catch_up()

    def counted(self, item: Item) -> Item:
        """The item with the recalls that it has not taken in yet; the same object if there are none."""
        with self._reading:
            if (tally := self._tallies.get(item.id)) is None:
                return item
            totals, marks, projects = tally.beyond(trust := item.trust)
        if not (totals or marks or projects):
            return item
        gained = len(marks) + sum(total - trust.recalls_by_clone.get(key, 0) for key, total in totals.items())
        fields: dict[str, object] = {"recalls": trust.recalls + gained, "projects": trust.projects + projects}
        if totals:
            fields["recalls_by_clone"] = trust.recalls_by_clone | totals
        if marks:
            fields["recall_marks"] = trust.recall_marks + marks
        return item.changed(trust=trust.changed(**fields))

    def owed(self, lookup: Lookup) -> list[Item]:
        """The counted form of each item that `lookup` finds and that lacks some recalls."""
        self.refresh()
        with self._reading:
            recalled = list(self._tallies)
        return [counted for item in filter(None, map(lookup, recalled)) if (counted := self.counted(item)) is not item]

    @property
    def is_long(self) -> bool:
        return self._lines > self._merged_lines + _SPARE_LINES

    def compact(self, lookup: Lookup, is_complete: Callable[[], bool]) -> None:
        """Rewrite the journal as one line for each item. `is_complete` tells if what `lookup` lacks is truly gone."""
        with self._file.locked():
            self._catch_up()
            with self._reading:
                recalled = list(self._tallies)
            present = list(filter(lookup, recalled))
            if len(recalled) - len(present) > _SPARE_ITEMS and is_complete():
                self._rewrite(secrets.token_hex(8), present, lookup)
            else:
                self._rewrite(self._name, recalled, lookup)

    def _rewrite(self, name: str, item_ids: Iterable[str], lookup: Lookup) -> None:
        """The caller holds the lock file."""
        with self._reading:
            lines = [line.text() for line in self._merged(item_ids, lookup)]
        # The edition tells readers that the file was rewritten, even if it has the old inode.
        header = {"name": name, "edition": secrets.token_hex(4), "lines": len(lines)}
        self._file.replace(b"".join([json.dumps(header).encode() + b"\n", *lines]))
        with self._reading:
            self._identity = None
            self._catch_up()

    def _merged(self, item_ids: Iterable[str], lookup: Lookup) -> Iterator[_Line]:
        for item_id in item_ids:
            tally, stored = self._tallies[item_id], lookup(item_id)
            totals, marks, projects = tally.beyond(stored.trust if stored else Trust())
            if self._key in tally.recalls:  # it goes on growing, even if all of it is stored
                totals[self._key] = tally.recalls[self._key]
            if totals or marks or projects:
                yield _Line(ids=[item_id], recalls=totals, projects=projects, marks=marks)

    def _catch_up(self) -> None:
        with self._reading:
            if (identity := self._file.identity()) == self._identity:
                return
            self.version += 1
            if identity is None:
                self._start_over(b"")
            else:
                self._read()
            self._identity = identity

    def _read(self) -> None:
        with self._file.open() as file:
            header = file.readline()
            if header != self._header or file.seek(0, os.SEEK_END) < self._offset:
                self._start_over(header)
            file.seek(self._offset)
            complete, newline, _ = file.read().rpartition(b"\n")
        self._offset += len(complete) + len(newline)
        for text in filter(None, complete.split(b"\n")):
            self._lines += 1
            with suppress(ValueError, RecursionError):
                self._take_in(_Line.model_validate(json.loads(text)))

    def _start_over(self, header: bytes) -> None:
        self._header = header
        self._offset = len(header)
        self._lines = self._merged_lines = 0
        self._tallies: dict[str, _Tally] = {}
        self._name = self._key = ""  # with no header, the next recall starts under a new name
        with suppress(ValueError, KeyError, TypeError, OverflowError, RecursionError):
            fields = json.loads(header)
            self._name, self._merged_lines = str(fields["name"]), int(fields["lines"])
            # A copy of the folder has the same name and totals, but another inode.
            self._key = hashlib.sha256(f"{self._name!a} {self._home.path.stat().st_ino}".encode()).hexdigest()[:10]

    def _take_in(self, line: _Line) -> None:
        for item_id in line.ids:
            tally = self._tallies.setdefault(item_id, _Tally())
            for key, recalls in line.recalls.items():
                tally.recalls[key] = tally.recalls.get(key, 0) + recalls
            tally.projects |= dict.fromkeys(line.projects)
            tally.marks |= dict.fromkeys(line.marks)
