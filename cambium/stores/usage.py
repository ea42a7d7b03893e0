"""Recall counts: appended to a journal at once, and folded into the stores later, exactly once.

The journal keeps this clone's running total for each item, under a key that no other clone has. An item records how
much of each key's total it has taken in (`trust.recalls_by_clone`), so folding adds only the difference. A fold that
is repeated, interrupted or raced therefore counts nothing twice, and the record travels with a promoted item.

A total must never run backwards, so the key changes whenever totals are forgotten or the folder is copied.
Recalls that feedback takes back are entries of their own, which an item records too (`trust.recalls_withdrawn`).
"""

import hashlib
import json
import os
import secrets
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from cambium.base import files
from cambium.config.home import Home
from cambium.notes.items import Item, Trust
from cambium.stores.tally import Line, Tally

Lookup = Callable[[str], Item | None]
_SPARE_LINES = 2_000  # beyond one for each item
_SPARE_ITEMS = 1_000  # that are in no store; they may come back, and forgetting them costs a new key
_ITEMS_WITH_QUERIES = 500  # every process reads the journal, so only the latest keep theirs


class Journal:
    def __init__(self, home: Home) -> None:
        self._file = home.kept("usage.jsonl")
        self.path = self._file.path
        self.version = 0  # rises whenever this process sees the journal change
        self._home = home
        self._reading = threading.RLock()
        self._identity: files.FileIdentity | None = None
        self._start_over(b"")

    def record(self, item_ids: list[str], project: str, mark: str = "", query: str = "") -> None:
        """One recall for each item. With a mark (`agent|day`), it counts only if the item lacks that mark."""
        with self._appending() as append:
            recalls, marks = ({}, [mark]) if mark else ({self._key: 1}, [])
            asked = [(query, mark, 1)] if query else []
            append(Line(ids=item_ids, recalls=recalls, projects=[project], marks=marks, asked=asked))

    def queries(self, item_id: str) -> list[str]:
        """Those that lately earned the item its recalls."""
        self.refresh()
        with self._reading:
            return list(dict.fromkeys(query for query, _ in self._tallies.get(item_id, Tally()).asked))

    def judge(self, item_id: str, agent: str, at: str, *, helpful: bool, queries: list[str]) -> None:
        """Note an agent's verdict, and take back the recalls that `queries` earned."""
        with self._appending() as append:
            with self._reading:
                asked, withdrawn = self._tallies.get(item_id, Tally()).withdrawal(queries, secrets.token_hex(4))
            line = Line(ids=[item_id], recalls={}, projects=[], marks=[], asked=asked, withdrawn=withdrawn)
            append(line.model_copy(update={"helpful_by" if helpful else "unhelpful_by": {agent: at}}))

    @contextmanager
    def _appending(self) -> Iterator[Callable[[Line], None]]:
        with self._file.locked():
            self._catch_up()
            if not self._name:
                self._rewrite(secrets.token_hex(8), self._tallies, lambda item_id: None)
            # The newline closes a line that a crash or a full disk cut short.
            yield lambda line: self._file.append(b"\n" + line.text())
        self.refresh()

    def refresh(self) -> None:
        """Take in what any process has appended. A journal that cannot be read must not stop a recall."""
        self._file.recover()
        with suppress(OSError):
            self._catch_up()

    def counted(self, item: Item) -> Item:
        """The item with the recalls that it has not taken in yet; the same object if there are none."""
        with self._reading:
            tally = self._tallies.get(item.id)
            return tally.added_to(item) if tally else item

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
                for item_id in recalled[:-_ITEMS_WITH_QUERIES]:
                    self._tallies[item_id].asked.clear()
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

    def _merged(self, item_ids: Iterable[str], lookup: Lookup) -> Iterator[Line]:
        for item_id in item_ids:
            stored = lookup(item_id)
            if line := self._tallies[item_id].as_line(item_id, stored.trust if stored else Trust(), self._key):
                yield line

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
                self._take_in(Line.model_validate(json.loads(text)))

    def _start_over(self, header: bytes) -> None:
        self._header = header
        self._offset = len(header)
        self._lines = self._merged_lines = 0
        self._tallies: dict[str, Tally] = {}
        self._name = self._key = ""  # with no header, the next recall starts under a new name
        with suppress(ValueError, KeyError, TypeError, OverflowError, RecursionError):
            fields = json.loads(header)
            self._name, self._merged_lines = str(fields["name"]), int(fields["lines"])
            # A copy of the folder has the same name and totals, but another inode.
            self._key = hashlib.sha256(f"{self._name!a} {self._home.path.stat().st_ino}".encode()).hexdigest()[:10]

    def _take_in(self, line: Line) -> None:
        for item_id in line.ids:  # each moves to the end, where the latest are
            self._tallies[item_id] = self._tallies.pop(item_id) if item_id in self._tallies else Tally()
            self._tallies[item_id].take_in(line)
