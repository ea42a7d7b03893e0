"""The documents and both legs, kept in step. It has no threads and no locks; the engine adds those."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cambium_index.document import Document, Filter
from cambium_index.keywords.sparse import SparseLeg
from cambium_index.vectors.dense import DenseLeg, Mask
from cambium_index.vectors.vector_cache import VectorCache

_SPARE_ROWS = 1_000
_WORTH_SAVING = 500  # documents analysed at once
_SHARE_WORTH_SAVING = 1 / 20
_EDGE_PUNCTUATION = "\"'`()[]<>,.?!:;"
_LOOKS_LIKE_AN_ID = re.compile(r"(?=.*\d)[a-z]+[-_:].{2,}")


class Corpus:
    dense: DenseLeg | None
    _times: NDArray[np.float64]  # by row; NaN once it is removed

    def __init__(
        self, documents: Iterable[Document] = (), cache: VectorCache | None = None, keywords: Path | None = None
    ) -> None:
        """`keywords` is where the analysis of many documents is kept for the next process."""
        self._keywords = keywords
        self._build(documents, cache)

    def __len__(self) -> int:
        return len(self.documents)

    def use_vectors(self, cache: VectorCache) -> None:
        dense = DenseLeg(cache)
        dense.update(self.documents, {})
        self.dense = dense

    def update(self, documents: Iterable[Document], removed_keys: Iterable[str] = ()) -> None:
        """Add or replace documents, and remove others. One that is unchanged costs nothing."""
        changed = [new for new in documents if new != self.documents.get(self.rows.get(new.key, -1))]
        old_rows = [self.rows.pop(key, None) for key in (*removed_keys, *(new.key for new in changed))]
        removed = {row: self.documents.pop(row) for row in old_rows if row is not None}
        added = dict(enumerate(changed, self._next_row))
        if not (added or removed):
            return
        self._next_row += len(added)
        self._masks.clear()
        for row, document in removed.items():
            self.with_asks -= bool(document.asks)
            for name in _names(document):
                self._named[name].remove(row)
        for row, document in added.items():
            self.rows[document.key], self.documents[row] = row, document
            self.with_asks += bool(document.asks)
            for name in _names(document):
                self._named[name].append(row)
            for label in document.labels:
                self._labelled[label].append(row)
        if self._next_row > 2 * len(self.documents) + _SPARE_ROWS:  # rows are not reused, so start afresh at times
            self.rebuild()
            return
        self._times = np.append(self._times, [document.time for document in added.values()])
        self._times[list(removed)] = np.nan
        self._update_keywords(added, removed)
        if self.dense:
            self.dense.update(added, removed)

    def rebuild(self) -> None:
        self._build(list(self.documents.values()), self.dense.cache if self.dense else None)

    def save_keywords(self) -> None:
        if self._keywords and (len(self) >= _WORTH_SAVING or self._keywords.exists()):
            self.sparse.save(self._keywords, self.documents)

    def key_of(self, row: int) -> str:
        return self.documents[row].key

    def allowed(self, wanted: Filter) -> Mask | None:
        """By row, whether it passes the filter; None if there is no filter."""
        if not wanted:
            return None
        if wanted not in self._masks:
            if len(self._masks) > 32:
                self._masks.clear()
            mask = self._times >= (-np.inf if wanted.since is None else wanted.since)
            for labels in wanted.choices:
                has_label = np.zeros_like(mask)
                has_label[[row for label in labels for row in self._labelled.get(label, [])]] = True
                mask &= has_label
            self._masks[wanted] = mask
        return self._masks[wanted]

    def count(self, wanted: Filter) -> int:
        allowed = self.allowed(wanted)
        return len(self) if allowed is None else int(np.count_nonzero(allowed))

    def named_by(self, query: str) -> list[int]:
        """The rows that the query is a name of, or gives the id of."""
        text = query.casefold().strip()
        words = (word.strip(_EDGE_PUNCTUATION) for word in text.split())
        names = {text, text.strip(_EDGE_PUNCTUATION), *filter(_LOOKS_LIKE_AN_ID.fullmatch, words)}
        return list({row for name in names for row in self._named.get(name, ())})

    def _update_keywords(self, added: dict[int, Document], removed: dict[int, Document]) -> None:
        work = len(added) + len(removed)
        if self._keywords and not removed and len(added) == len(self) >= _WORTH_SAVING:
            work -= self.sparse.restore(self._keywords, added)
        self.sparse.update(added, removed)
        # Saving takes time in proportion to the store, so a small change must not wait for it.
        if work >= max(_WORTH_SAVING, len(self) * _SHARE_WORTH_SAVING):
            self.save_keywords()

    def _build(self, documents: Iterable[Document], cache: VectorCache | None) -> None:
        self.documents: dict[int, Document] = {}
        self.rows: dict[str, int] = {}
        self.with_asks = 0
        self.sparse = SparseLeg()
        self.dense = DenseLeg(cache) if cache else None
        self._next_row = 0
        self._named: defaultdict[str, list[int]] = defaultdict(list)
        self._labelled: defaultdict[str, list[int]] = defaultdict(list)  # removed rows stay, and have no time
        self._times = np.empty(0)
        self._masks: dict[Filter, Mask] = {}
        self.update(documents)


def _names(document: Document) -> set[str]:
    return {name.casefold().strip() for name in document.names} - {""}
