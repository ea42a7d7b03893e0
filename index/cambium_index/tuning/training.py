"""Turns labelled projects into cases: stores of many sizes and mixes, asked bare, with a guess and with a wrong one."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import cycle
from typing import NamedTuple

from cambium_index.document import Document
from cambium_index.scoring import probing
from cambium_index.scoring.corpus import Corpus
from cambium_index.scoring.evidence import QueryEncoder, ask, gather
from cambium_index.tuning import fitting
from cambium_index.tuning.fitting import Case
from cambium_index.vectors.dense import Piece, pieces
from cambium_index.vectors.vector_cache import VectorCache, text_key
from cambium_models import examples
from cambium_models.calibration import Calibration
from cambium_models.examples import Project, Query
from cambium_models.running.encoder import ProfileEncoder
from cambium_models.vectors import Floats

_NO_ASKS, _ALL_ASKS, _SOME_ASKS = (0,), (9,), (0, 3, 0, 1)  # feedback leaves notes with a single ask
_SMALL_STORES = (1, 1, 1, 1, 3, 3, 10, 10)
_STRANGERS = 100
_SIDE_WEIGHT = 0.5  # of each other kind of store, beside the project by itself
_WRONG_GUESS_WEIGHT = 0.4
_DOUBT_OF_MANUALS = -1.5  # log-odds: about what the shipped fits take off, in the relevance and the threshold together
_PROJECT_WEIGHT = 32  # so that a project counts the same however many queries it has


class Bench:
    """Builds throwaway stores that share their vectors, and encodes each text once."""

    def __init__(self, encoder: ProfileEncoder, vectors: VectorCache | None = None) -> None:
        self.knows = encoder.knows
        self._encoder = encoder
        self._vectors = vectors or VectorCache(None, encoder.width)

    def start_query(self, text: str) -> Callable[[], Floats]:
        self.expect([text])
        return lambda: self._vectors.vectors([self._vectors.slots[text_key(text, True)]])[0]

    def expect(self, queries: Iterable[str]) -> None:
        self._embed(Piece(text_key(text, True), text, True) for text in queries)

    def corpus(self, documents: Sequence[Document]) -> Corpus:
        self._vectors.refresh()
        self._embed(piece for document in documents for piece in pieces(document))
        return Corpus(documents, self._vectors)

    def _embed(self, wanted: Iterable[Piece]) -> None:
        missing = {piece.key: (piece.text, piece.is_ask) for piece in wanted if piece.key not in self._vectors.slots}
        if missing:
            self._vectors.add(list(missing), self._encoder.texts(list(missing.values())))


class Trial(NamedTuple):
    """A labelled query, as it is put to a store."""

    query: Query
    wrong_guess: str
    group: str
    weight: float = 1.0


def with_wrong_guesses(queries: Sequence[Query], seed: str) -> list[tuple[Query, str]]:
    """Each query with the guess of another one, which is about the same project and so the hardest to tell."""
    places = random.Random(seed).sample(range(len(queries)), len(queries))
    other = dict(zip(places, places[1:] + places[:1], strict=True))
    return [(query, queries[other[place]]["guess"]) for place, query in enumerate(queries)]


def cases_of(corpus: Corpus, level: float, trial: Trial, encoder: QueryEncoder | None, kind: str) -> Iterator[Case]:
    """With no encoder, these are the cases of keyword-only mode."""
    query, wrong_guess, group, weight = trial
    relevant = frozenset(key for key in query["relevant"] if key in corpus.rows)
    asked = ask(corpus, query["text"], encoder)
    yield Case(query["text"], gather(corpus, asked), level, relevant, group, kind, weight)
    guesses = (query["guess"], kind, 1.0), (wrong_guess, kind and f"{kind}, wrong guess", _WRONG_GUESS_WEIGHT)
    for guess, its_kind, share in guesses:
        if guess and (found := gather(corpus, asked, ask(corpus, guess, encoder, correct=False))).guessed:
            yield Case(query["text"], found, level, relevant, group, its_kind, weight * share)


def project_cases(
    projects: Sequence[Project], bench: Bench | None, kind: str, others: Sequence[Project] = ()
) -> Iterator[Case]:
    """`others` are projects of another kind, whose notes make mixed stores."""
    if bench:
        bench.expect(text for project in projects for q in project["queries"] for text in (q["text"], q["guess"]))
    for documents, trials in _stores(projects, others):
        corpus = bench.corpus(documents) if bench else Corpus(documents)
        level = probing.level(corpus, corpus.sample(probing.PROBES), bench)
        for trial in trials:
            yield from cases_of(corpus, level, trial, bench, kind)


def on_the_examples(encoder: ProfileEncoder) -> Calibration:
    """For a model that ships with no calibration. The examples are notes, so it borrows its doubt of manuals."""
    cases = list(project_cases(examples.projects(), Bench(encoder), "notes"))
    fitted = fitting.fit(cases, encoder.profile.keys, "the model-labelled examples in the package")
    for weights in (fitted.bare, fitted.guessed):
        weights.confidence["manual"] = min(weights.confidence["manual"], _DOUBT_OF_MANUALS)
    return fitted


def _stores(projects: Sequence[Project], others: Sequence[Project]) -> Iterator[tuple[list[Document], list[Trial]]]:
    asked = [project for project in projects if project["queries"]]
    turns = cycle((_NO_ASKS, _ALL_ASKS, _SOME_ASKS))
    for project in asked:
        chance = random.Random(project["name"])
        yield _documents([project], _NO_ASKS), _trials(project, 1)
        yield _documents([project], _ALL_ASKS), _trials(project, 1)
        yield _documents([project], _SOME_ASKS), _trials(project, _SIDE_WEIGHT)
        if others:
            strangers = chance.sample(_documents(others, asks := next(turns)), _STRANGERS)
            yield _documents([project], asks) + strangers, _trials(project, _SIDE_WEIGHT)
        keys = [note["id"] for note in project["notes"]]
        # Chance seldom makes a young store whose few notes all answer one question.
        several = [query["relevant"] for query in project["queries"] if len(query["relevant"]) > 1]
        for chosen in [chance.sample(keys, size) for size in _SMALL_STORES] + several[:3]:
            documents = [document for document in _documents([project], next(turns)) if document.key in chosen]
            yield documents, _balanced(_trials(project, 1), set(chosen), chance)
    for asks, pool in ((_NO_ASKS, [*projects, *others]), (_ALL_ASKS, projects)):
        yield _documents(pool, asks), [trial for project in asked for trial in _trials(project, _SIDE_WEIGHT)]


def _trials(project: Project, weight: float) -> list[Trial]:
    """A store of less weight is asked only some of a long list of queries."""
    paired = with_wrong_guesses(project["queries"], project["name"])
    paired = paired[:: 1 if weight == 1 else 1 + len(paired) // 64]
    return [Trial(query, wrong, project["name"], weight * _PROJECT_WEIGHT / len(paired)) for query, wrong in paired]


def _balanced(trials: list[Trial], keys: set[str], chance: random.Random) -> list[Trial]:
    """Those that a small store answers, and as many that it does not."""
    answerable = [trial for trial in trials if keys.intersection(trial.query["relevant"])]
    others = [trial for trial in trials if not keys.intersection(trial.query["relevant"])]
    return answerable + chance.sample(others, min(len(answerable), len(others)))


def _documents(projects: Iterable[Project], asks: tuple[int, ...]) -> list[Document]:
    return [
        Document(note["id"], note["text"], tuple(note["asks"][:kept]), note["keywords"], tuple(note["topics"]))
        for project in projects
        for note, kept in zip(project["notes"], cycle(asks))
    ]
