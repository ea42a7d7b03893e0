"""What a segment keeps for the keyword leg: each row's terms, and the words that a misspelling may mean."""

import json
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from cambium_index.disk.parcel import Parcel, Sections
from cambium_index.disk.records import Records, RecordWriter, Rows
from cambium_index.document import Document
from cambium_index.keywords import analysis, postings
from cambium_index.keywords.postings import Posted, Postings

Documents = Callable[[Rows], Iterable[Document]]

_WORDS = "words/"


class Terms:
    def __init__(self, parcel: Parcel, documents: Documents) -> None:
        self.texts = Records(parcel, "terms")  # " term  term ", so that counting a term is one call
        self.lengths = np.frombuffer(parcel.load("lengths"), np.uint32)
        self.documents = documents
        self.postings = Postings(parcel, self._posted, len(self.texts))
        self.initials = [name.removeprefix(_WORDS) for name in parcel.spans if name.startswith(_WORDS)]
        self._parcel = parcel

    def words(self, initial: str) -> dict[str, int]:
        """How often each word with this first letter is used."""
        return dict(json.loads(self._parcel.load(_WORDS + initial))) if initial in self.initials else {}

    def words_of(self, rows: Rows) -> Counter[str]:
        return Counter(word for document in self.documents(rows) for word in analysis.words(_keyword_text(document)))

    def _posted(self) -> Iterator[Posted]:
        rows = range(len(self.texts))
        for text, document in zip(self.texts.each(rows), self.documents(rows), strict=True):
            yield text.decode(), document.labels, document.time


class TermsWriter:
    def __init__(self) -> None:
        self._texts = RecordWriter("terms")
        self._lengths = array("I")
        self._uses: Counter[str] = Counter()

    def add(self, document: Document) -> None:
        text = _keyword_text(document)
        terms = analysis.terms(text)
        self._texts.add(f" {'  '.join(terms)} ".encode())
        self._lengths.append(len(terms))
        self._uses.update(analysis.words(text))

    def copy(self, source: Terms, kept: Rows, dropped: Rows) -> None:
        for text in source.texts.each(kept):
            self._texts.add(text)
        self._lengths.frombytes(source.lengths[kept].tobytes())
        if len(kept) <= len(dropped):
            self._uses.update(source.words_of(kept))
            return
        for initial in source.initials:
            self._uses.update(source.words(initial))
        self._uses.subtract(source.words_of(dropped))

    def sections(self, filters: Iterable[tuple[Sequence[str], float]]) -> Sections:
        """`filters` gives each row's labels and time."""
        by_initial: defaultdict[str, dict[str, int]] = defaultdict(dict)
        for word, uses in (+self._uses).items():
            by_initial[word[0]][word] = uses
        sections = self._texts.sections()
        texts = Records(Parcel.of({}, sections), "terms").each(range(len(self._lengths)))
        rows = ((text.decode(), labels, time) for text, (labels, time) in zip(texts, filters, strict=True))
        return {
            **sections,
            "lengths": self._lengths.tobytes(),
            **{_WORDS + initial: json.dumps(words).encode() for initial, words in by_initial.items()},
            **postings.packed(rows, len(self._lengths)),
        }


def _keyword_text(document: Document) -> str:
    return " ".join((document.text, *document.asks, *document.topics, document.keywords))
