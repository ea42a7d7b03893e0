"""Recall counts, which are appended to a journal at once and folded into the stores later, exactly once.

The journal keeps this clone's running total for each item, under a key that no other clone has. An item records how
much of each key's total it has taken in (`trust.recalls_by_clone`), so folding adds only the difference. A fold that
is repeated, interrupted or raced therefore counts nothing twice, and the record travels with a promoted item.

A total must never run backwards, so the key changes whenever totals are forgotten or the clone is copied.
Recalls that feedback takes back are entries of their own, which an item records too (`trust.recalls_withdrawn`).
"""

import hashlib
import json
import secrets
import sqlite3
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from pydantic import BaseModel, Field, NonNegativeInt

from cambium.base.errors import CambiumError
from cambium.config.home import Home
from cambium.notes.items import Item, Trust
from cambium.notes.merging import joined_verdicts
from cambium.stores import logs
from cambium_system.database import Database

Lookup = Callable[[str], Item | None]
_SPARE_LINES = 2_000  # beyond one for each item
_SPARE_ITEMS = 1_000  # that are in no store; they may come back, and forgetting them costs a new key
_ITEMS_WITH_QUERIES = 500  # every process reads the journal, so only the latest keep theirs
_QUERIES_KEPT = 20  # for each item; older recalls can no longer be taken back
_ROWS_FROM = "SELECT position, entry FROM journal WHERE position >= ? ORDER BY position"


class Entry(BaseModel):
    """One row of the journal: what some items have gained, or the journal's name."""

    ids: list[str]
    name: str = ""  # the key of later recalls is made from it
    recalls: dict[str, NonNegativeInt] = Field(default_factory=dict)  # by key
    projects: list[str] = Field(default_factory=list)
    marks: list[str] = Field(default_factory=list)
    asked: list[tuple[str, str, int]] = Field(default_factory=list)  # a query, its mark, and its recalls
    withdrawn: dict[str, NonNegativeInt] = Field(default_factory=dict)
    helpful_by: dict[str, str] = Field(default_factory=dict)
    unhelpful_by: dict[str, str] = Field(default_factory=dict)

    @classmethod
    def parse(cls, text: bytes) -> "Entry | None":
        try:
            return cls.model_validate(json.loads(text))
        except (ValueError, TypeError, RecursionError):
            return None


@dataclass(slots=True)
class Tally:
    """The sum of the journal's entries for one item."""

    recalls: dict[str, int] = field(default_factory=dict)
    projects: dict[str, None] = field(default_factory=dict)
    marks: dict[str, None] = field(default_factory=dict)
    asked: dict[tuple[str, str], int] = field(default_factory=dict)  # the newest last
    withdrawn: dict[str, int] = field(default_factory=dict)
    verdicts: Trust | None = None

    def take_in(self, entry: Entry) -> None:
        for key, recalls in entry.recalls.items():
            self.recalls[key] = self.recalls.get(key, 0) + recalls
        self.projects |= dict.fromkeys(entry.projects)
        self.marks |= dict.fromkeys(entry.marks)
        self.withdrawn |= entry.withdrawn
        for query, mark, times in entry.asked:
            if (total := self.asked.pop((query, mark), 0) + times) > 0:
                self.asked[query, mark] = total
            if len(self.asked) > _QUERIES_KEPT:
                del self.asked[next(iter(self.asked))]
        if entry.helpful_by or entry.unhelpful_by:
            said = Trust(helpful_by=entry.helpful_by, unhelpful_by=entry.unhelpful_by)
            self.verdicts = joined_verdicts(self.verdicts or Trust(), said)

    def added_to(self, item: Item) -> Item:
        """The item with what it has not taken in yet; the same object if there is nothing."""
        trust = joined_verdicts(item.trust, self.verdicts) if self.verdicts else item.trust
        totals, marks, projects, withdrawn = self._beyond(trust)
        if not (totals or marks or projects or withdrawn) and trust is item.trust:
            return item
        gained = len(marks) + sum(total - trust.recalls_by_clone.get(key, 0) for key, total in totals.items())
        recalls = max(0, trust.recalls + gained - sum(withdrawn.values()))
        fields: dict[str, object] = {"recalls": recalls, "projects": trust.projects + projects}
        if totals:
            fields["recalls_by_clone"] = trust.recalls_by_clone | totals
        if marks:
            fields["recall_marks"] = trust.recall_marks + marks
        if withdrawn:
            fields["recalls_withdrawn"] = trust.recalls_withdrawn | withdrawn
        return item.changed(trust=trust.changed(**fields))

    def as_entry(self, item_id: str, stored: Trust, own_key: str) -> Entry | None:
        """One entry with all that the store does not have yet."""
        totals, marks, projects, withdrawn = self._beyond(stored)
        if own_key in self.recalls:  # it goes on growing, even if all of it is stored
            totals[own_key] = self.recalls[own_key]
        said = self.verdicts or Trust()
        if not (totals or marks or projects or withdrawn or self.asked or self.verdicts):
            return None
        return Entry(
            ids=[item_id],
            recalls=totals,
            projects=projects,
            marks=marks,
            asked=[(query, mark, times) for (query, mark), times in self.asked.items()],
            withdrawn=withdrawn,
            helpful_by=said.helpful_by,
            unhelpful_by=said.unhelpful_by,
        )

    def withdrawal(self, queries: list[str], key: str) -> tuple[list[tuple[str, str, int]], dict[str, int]]:
        """The `asked` and `withdrawn` of an entry that takes back what these queries earned."""
        lost = [(query, mark, -times) for (query, mark), times in self.asked.items() if query in queries]
        # A day's one recall stays if another query earned it too. Its mark is its key, since clones share marks.
        still_earned = {mark for query, mark in self.asked if query not in queries}
        withdrawn = {mark: 1 for _, mark, _ in lost if mark and mark not in still_earned}
        if unmarked := -sum(times for _, mark, times in lost if not mark):
            withdrawn[key] = unmarked
        return lost, withdrawn

    def _beyond(self, trust: Trust) -> tuple[dict[str, int], list[str], list[str], dict[str, int]]:
        return (
            {key: total for key, total in self.recalls.items() if total > trust.recalls_by_clone.get(key, 0)},
            [mark for mark in self.marks if mark not in trust.recall_marks],
            [project for project in self.projects if project not in trust.projects],
            {key: recalls for key, recalls in self.withdrawn.items() if key not in trust.recalls_withdrawn},
        )


class Journal:
    """The tallies of every item, kept in step with the rows that any process appends."""

    def __init__(self, home: Home) -> None:
        self.version = 0  # rises whenever this process sees the journal change
        self.fault = ""  # why it could not be read
        self._home = home
        self._tallying = threading.RLock()
        self._generation = 0
        self._start_over()

    def record(self, item_ids: list[str], project: str, mark: str = "", query: str = "") -> None:
        """Count one recall for each item. With a mark (`agent|day`), it counts only if the item lacks that mark."""

        def recalled() -> Entry:
            recalls, marks = ({}, [mark]) if mark else ({self._key: 1}, [])
            asked = [(query, mark, 1)] if query else []
            return Entry(ids=item_ids, recalls=recalls, projects=[project], marks=marks, asked=asked)

        self._append(recalled)

    def judge(self, item_id: str, agent: str, at: str, *, helpful: bool, queries: list[str]) -> None:
        """Note an agent's verdict, and take back the recalls that `queries` earned."""

        def judged() -> Entry:
            asked, withdrawn = self._tallies.get(item_id, Tally()).withdrawal(queries, secrets.token_hex(4))
            entry = Entry(ids=[item_id], asked=asked, withdrawn=withdrawn)
            return entry.model_copy(update={"helpful_by" if helpful else "unhelpful_by": {agent: at}})

        self._append(judged)

    def queries(self, item_id: str) -> list[str]:
        """The queries that lately earned the item its recalls."""
        self.refresh()
        with self._tallying:
            return list(dict.fromkeys(query for query, _ in self._tallies.get(item_id, Tally()).asked))

    def refresh(self) -> None:
        """Take in what any process has appended. A journal that cannot be read sets `fault`, and stops no recall."""
        try:
            with logs.opened(self._home) as database, database.lock:
                self._catch_up(database)
            self.fault = ""
        except CambiumError as error:
            self.fault = str(error)
        except OSError as error:
            self.fault = f"Recall counts and feedback could not be read from {error.filename}: {error.strerror}."

    def counted(self, item: Item) -> Item:
        """The item with the recalls that it has not taken in yet; the same object if there are none."""
        with self._tallying:
            tally = self._tallies.get(item.id)
            return tally.added_to(item) if tally else item

    def owed(self, lookup: Lookup) -> list[Item]:
        """The counted form of each item that `lookup` finds and that lacks some recalls."""
        found = filter(None, map(lookup, self.recalled()))
        return [counted for item in found if (counted := self.counted(item)) is not item]

    @property
    def is_long(self) -> bool:
        return self._entries > len(self._tallies) + _SPARE_LINES

    def compact(self, lookup: Lookup, is_complete: Callable[[], bool], *, keep_queries: bool = True) -> None:
        """Rewrite the journal as one entry for each item. `is_complete` tells if what `lookup` lacks is truly gone."""
        stored = {item_id: lookup(item_id) for item_id in self.recalled()}  # before every recall has to wait for us
        gone = {item_id for item_id, item in stored.items() if item is None}
        forgotten = gone if len(gone) > _SPARE_ITEMS and is_complete() else set()
        with logs.opened(self._home) as database, database.transaction() as connection:
            self._catch_up(database)
            entries = [Entry(ids=[], name=(not forgotten and self._name) or secrets.token_hex(8))]
            with self._tallying:
                for age, (item_id, tally) in enumerate(reversed(self._tallies.items())):
                    if age >= _ITEMS_WITH_QUERIES or not keep_queries:
                        tally.asked.clear()
                    trust = item.trust if (item := stored.get(item_id)) else Trust()
                    if item_id not in forgotten and (entry := tally.as_entry(item_id, trust, self._key)):
                        entries.append(entry)
            # Inserted first, so that no position is used again and every reader misses the last one that it read.
            for entry in reversed(entries):
                _insert(connection, entry)
            connection.execute("DELETE FROM journal WHERE position <= ?", [self._position])
        self.refresh()

    def recalled(self) -> list[str]:
        """Return the ids of the items that have recalls or feedback here."""
        self.refresh()
        with self._tallying:
            return list(self._tallies)

    def _append(self, make: Callable[[], Entry]) -> None:
        with logs.opened(self._home) as database, database.lock:
            with database.transaction() as connection:
                self._catch_up(database)
                if not self._name:
                    _insert(connection, Entry(ids=[], name=secrets.token_hex(8)))
                    self._catch_up(database)
                    self._generation = 0  # so that the name is read again, as it is lost if this write fails
                position = _insert(connection, entry := make())
            self._take_in(position, entry)

    def _catch_up(self, database: Database) -> None:
        """Take in the rows that are new. The caller holds the database's lock."""
        rows = database.rows(_ROWS_FROM, self._position)
        with self._tallying:  # so that no thread counts from half of the rows
            if self._position and (self._generation != database.generation or not rows or rows[0][0] != self._position):
                self._start_over()
                rows = database.rows(_ROWS_FROM, 0)
            self._generation = database.generation
            for position, text in rows[bool(self._position) :]:
                if (entry := Entry.parse(text)) is None:
                    raise logs.DamagedLog(self._home, "an entry of the journal cannot be read")
                self._take_in(position, entry)

    def _start_over(self) -> None:
        self.version += 1
        self._position = self._entries = 0
        self._tallies: dict[str, Tally] = {}
        self._name = self._key = ""

    def _take_in(self, position: int, entry: Entry) -> None:
        if entry.name:
            # A copy of the clone has the same name and totals, but another inode.
            identity = f"{entry.name!a} {self._home.state.stat().st_ino}"
            self._name, self._key = entry.name, hashlib.sha256(identity.encode()).hexdigest()[:10]
        with self._tallying:
            for item_id in entry.ids:  # each moves to the end, where the latest are
                tally = self._tallies[item_id] = self._tallies.pop(item_id) if item_id in self._tallies else Tally()
                tally.take_in(entry)
        self._position, self._entries, self.version = position, self._entries + 1, self.version + 1


def _insert(connection: sqlite3.Connection, entry: Entry) -> int:
    text = json.dumps(entry.model_dump(exclude_defaults=True)).encode()
    return connection.execute("INSERT INTO journal VALUES (NULL, ?)", [text]).lastrowid or 0
