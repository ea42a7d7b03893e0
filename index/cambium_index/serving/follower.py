"""Keeps a corpus in step with a listing of documents, and shares the work with other processes through the disk.

Each change makes a new corpus from the segments at hand and a small one of whatever they lack. Merging and saving
happen in the background, on segments that never change, so no search waits for either.
"""

import logging
import math
import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from cambium_index.disk.spans import Damaged
from cambium_index.document import Document
from cambium_index.scoring.corpus import Corpus, Part
from cambium_index.serving import memory
from cambium_index.storage import segment
from cambium_index.storage.folder import SegmentFolder
from cambium_index.storage.segment import Segment, Stamps
from cambium_system.background import Background

WORTH_SAVING = 128 << 10  # bytes, about 100 notes: fewer are analysed about as fast as a file is written
_GROWTH = 8  # each segment has at least this many times the rows of all later ones
_SPARE_ROWS = 32  # removed rows that a segment may keep, and as large a share again
_ATTEMPTS = 4
_LARGE = 20_000  # documents
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Listing:
    """What should be served now. `documents` reads those at some places, and raises `Damaged` if it is too late."""

    version: Hashable
    stamps: Stamps
    documents: Callable[[list[int]], Iterable[Document]]


class Follower:
    def __init__(self, folder: SegmentFolder, listing: Callable[[], Listing], background: Background) -> None:
        self.folder = folder
        self.corpus = Corpus()
        self.version: Hashable = None  # of the listing that the corpus serves
        self._listing = listing
        self._background = background
        self._changing = threading.RLock()  # no search takes it
        self._tidying = threading.Lock()

    def follow(self, *, suspicious: bool = False) -> None:
        """With `suspicious`, every segment is checked first, and the damaged ones are made again."""
        with self._changing:
            for attempt in range(1, _ATTEMPTS + 1):
                try:
                    self._follow(suspicious or attempt > 1)
                    break
                except Damaged:
                    if attempt == _ATTEMPTS:
                        raise
        if _is_untidy(self.corpus.parts):
            # A command ends soon after, and the next one would have to do it all again.
            self._background.start_once("save-index", self._tidy_quietly, grace=math.inf)

    def tidy(self, *, wholly: bool = False) -> None:
        """Merge and save. `wholly` leaves one segment on disk, and in it nothing that was removed."""
        with self._tidying:
            parts = self.corpus.parts
            first = 0 if wholly else _first_to_merge(parts)
            segments = [part for part, _ in parts]
            if len(parts) - first > 1 or not all(live.all() for _, live in parts[first:]):
                segments[first:] = [segment.build((), parts[first:])]
            try:
                worth_it = sum(part.parcel.size for part in segments) >= WORTH_SAVING
                segments = self.folder.save(segments if worth_it else [], alone=wholly) or segments
            except OSError as error:
                _log.info("The keyword index stays in memory: %s", error)
            with self._changing:
                self.corpus = Corpus(parts=segment.matched([*segments, *self._segments()], self.corpus.stamps())[0])

    def _follow(self, suspicious: bool) -> None:
        listing = self._listing()
        if listing.version == self.version and not suspicious:
            return
        segments = self._segments()
        if self.folder.has_news():
            segments = [*self.folder.open(segments), *segments]
        if suspicious:
            segments = list(filter(self._is_sound, segments))
        parts, lacking = segment.matched(segments, listing.stamps)
        if len(lacking):
            small = [part for part in parts[-1:] if not part[0].saved and part[0].parcel.size < WORTH_SAVING]
            documents = zip(listing.stamps[lacking].tolist(), listing.documents(lacking.tolist()), strict=True)
            fresh = segment.build(documents, small)
            parts[len(parts) - len(small) :] = [(fresh, np.ones(len(fresh), dtype=bool))]
        if not _are_same(parts, self.corpus.parts):  # they are, when only recall counts were written
            self.corpus = Corpus(parts=parts)
        self.version = listing.version  # last: whoever sees it must find the corpus
        if len(self.corpus) >= _LARGE:
            memory.release_unused()

    def _segments(self) -> list[Segment]:
        return [part for part, _ in self.corpus.parts]

    def _is_sound(self, checked: Segment) -> bool:
        if not (sound := checked.parcel.is_sound()):
            self.folder.discard(checked)
        return sound

    def _tidy_quietly(self) -> None:
        for _ in range(_ATTEMPTS):  # the corpus may have moved on meanwhile
            version = self.version
            try:
                self.tidy()
            except Damaged:
                self.follow(suspicious=True)
                continue
            if version == self.version or not _is_untidy(self.corpus.parts):
                break
        memory.release_unused()


def _are_same(parts: Sequence[Part], others: Sequence[Part]) -> bool:
    pairs = zip(parts, others, strict=False)
    return len(parts) == len(others) and all(one[0] is other[0] and (one[1] == other[1]).all() for one, other in pairs)


def _is_untidy(parts: Sequence[Part]) -> bool:
    unsaved = sum(part.parcel.size for part, _ in parts if not part.saved)
    return unsaved >= WORTH_SAVING or any(map(_is_worn, parts))


def _is_worn(part: Part) -> bool:
    return int(np.count_nonzero(~part[1])) > _SPARE_ROWS + len(part[1]) // _SPARE_ROWS


def _first_to_merge(parts: Sequence[Part]) -> int:
    """The segments from this place on become one."""
    counts = [int(np.count_nonzero(live)) for _, live in parts]
    due = (_is_worn(part) or counts[place] < _GROWTH * sum(counts[place + 1 :]) for place, part in enumerate(parts))
    return next((place for place, is_due in enumerate(due) if is_due), len(parts))
