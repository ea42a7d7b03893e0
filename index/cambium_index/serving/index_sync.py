"""This keeps a corpus in step with a listing of documents, and shares the work with other processes through the disk.

A change is served at once from the saved base segment and a small delta in memory. When the delta has grown, or many of
the base's rows are gone, a new base is made in the background.
"""

import logging
import math
import threading
from collections.abc import Callable, Iterator

import numpy as np

from cambium_index.document import Damaged, Listing
from cambium_index.keywords import analysis
from cambium_index.keywords.keyword_index import Rows
from cambium_index.storage import segment
from cambium_index.storage.corpus import Corpus
from cambium_index.storage.folder import IndexFolder
from cambium_index.storage.segment import Entry, Segment
from cambium_system.background import Background

WORTH_SAVING = 100  # documents: fewer are analysed about as fast as files are opened
_MOST_ADDED = 0.01  # the share of a store, beyond that many documents, that may wait in the delta
_MOST_REMOVED = 0.03  # removed documents stay in the term counts, which moves a keyword score by about as much
_ATTEMPTS = 4

_log = logging.getLogger(__name__)


class IndexSync:
    def __init__(self, folder: IndexFolder, listing: Callable[[], Listing], background: Background) -> None:
        self.folder = folder
        self.corpus = Corpus.of()
        self._listing = listing
        self._background = background
        self._base: Segment | None = None
        self._delta: Segment | None = None
        self._entries: dict[int, Entry] = {}  # the delta's, by content hash, so that each is analysed once
        self._changing = threading.RLock()  # no search takes it

    def follow(self, *, suspicious: bool = False) -> None:
        """Serve the present listing. With `suspicious`, the saved segment is checked and opened again."""
        with self._changing:
            for attempt in range(1, _ATTEMPTS + 1):
                try:
                    listing = self._listing()
                    if suspicious:
                        self._base = None
                    if suspicious or listing.version != self.corpus.listing.version:
                        self._serve(listing)
                    return
                except Damaged:  # a store was edited while it was read
                    if attempt == _ATTEMPTS:
                        raise

    def compact(self) -> None:
        """Leave on disk the present documents, and nothing of any that were removed."""
        with self._changing:
            self._base = self._rebuilt(self._listing(), alone=True)
            self.follow(suspicious=self._base is None)
            self._serve(self._listing())

    def _serve(self, listing: Listing) -> None:
        hashes = listing.hashes
        order = np.argsort(hashes)
        base = self.folder.newest(self._base) or self._base if len(hashes) >= WORTH_SAVING else None
        places, lacking = _matched(base, listing, order)
        if len(lacking) >= max(WORTH_SAVING, len(hashes) / 2):  # a delta would be as much work, and not be saved
            base = self._rebuilt(listing)
            places, lacking = _matched(base, listing, order)
        wanted = hashes[lacking].tolist()
        if base is not self._base or self._delta is None or wanted != list(self._entries):
            new = [place for place, one in zip(lacking.tolist(), wanted, strict=True) if one not in self._entries]
            known = self._entries | {entry.content_hash: entry for entry in _analyzed(listing, new)}
            self._entries = {one: known[one] for one in wanted}
            self._delta = segment.build(self._entries.values(), avgdl=base.avgdl if base else 0)
        self._base = base
        parts = [(base, places)] if base else []
        parts += [(self._delta, lacking)] if wanted or not base else []
        self.corpus = Corpus(listing, [part for part, _ in parts], [own for _, own in parts])
        if base and _is_outdated(places, lacking):
            # A command ends soon after, and the next one would have to do it all again.
            self._background.start_once("save-index", self._renew, grace=math.inf)

    def _renew(self) -> None:
        try:
            base = self._rebuilt(self.corpus.listing)
            with self._changing:
                self._base = base
                self._serve(self._listing())
        except Damaged:  # the store has changed, so the next search starts this again
            _log.debug("The store changed while the index was saved")

    def _rebuilt(self, listing: Listing, *, alone: bool = False) -> Segment | None:
        """Make a base for this listing, unless another process has just done so or the listing is too small."""
        places, size = list(range(len(listing.hashes))), len(listing.hashes)
        try:
            with self.folder.locked():
                if size < WORTH_SAVING:
                    self.folder.sweep(alone=alone)
                    return None
                saved = None if alone else self.folder.newest(self._base)
                if saved and not _is_outdated(*_matched(saved, listing, np.argsort(listing.hashes))):
                    return saved
                return self.folder.save(_analyzed(listing, places), alone=alone)
        except OSError as error:
            _log.info("The keyword index stays in memory: %s", error)
            return segment.build(_analyzed(listing, places)) if size >= WORTH_SAVING else None
        finally:
            analysis.forget()


def _matched(base: Segment | None, listing: Listing, order: Rows) -> tuple[Rows, Rows]:
    """Give the place in the listing of each of the base's rows, or -1, and the places that the base lacks."""
    places = base.places_in(listing.hashes, order) if base else np.empty(0, dtype=np.intp)
    lacking = np.ones(len(listing.hashes) + 1, dtype=bool)
    lacking[places] = lacking[-1] = False
    return places, np.flatnonzero(lacking)


def _is_outdated(places: Rows, lacking: Rows) -> bool:
    removed = np.count_nonzero(places < 0)
    return bool(len(lacking) > WORTH_SAVING + _MOST_ADDED * len(places) or removed > _MOST_REMOVED * len(places))


def _analyzed(listing: Listing, places: list[int]) -> Iterator[Entry]:
    return map(segment.entry, listing.hashes[places].tolist(), listing.documents(places))
