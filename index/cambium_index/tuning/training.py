"""Labelled projects are turned into cases: stores of many sizes and mixes, asked bare, with a guess and a wrong one."""

import random
from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np

from cambium_index.document import Document
from cambium_index.scoring.candidates import Candidates, QueryEncoder, retrieve
from cambium_index.storage.corpus import Corpus
from cambium_index.tuning import fitting
from cambium_index.tuning.fitting import Case
from cambium_index.vectors.embeddings import Embedder
from cambium_models import examples
from cambium_models.calibration import MANUAL, NOTES, Calibration
from cambium_models.examples import Project, Query
from cambium_models.running.encoder import ProfileEncoder

_NO_ASKS, _ALL_ASKS, _SOME_ASKS = (0,), (9,), (0, 3, 0, 1)  # feedback leaves notes with a single ask
_SMALL_STORES = (1, 1, 1, 1, 3, 3, 10, 10)
_STRANGERS = 100
_SIDE_WEIGHT = 0.5  # of each other kind of store, beside the project by itself
_MANUAL_WEIGHT = 5  # a manual is asked as one store, where the other kinds make several
_WRONG_GUESS_WEIGHT = 0.33  # so the rate holds when one guess in four is another question's
_DOUBT_OF_MANUALS = -1.5  # log-odds: about what the shipped fits take off, in the relevance and the threshold together
_PROJECT_WEIGHT = 32  # so that a project counts the same however many queries it has


class Trial(NamedTuple):
    """A trial is a labelled query, as it is put to a store."""

    query: Query
    wrong_guess: str
    group: str
    weight: float = 1.0
    judged: frozenset[str] | None = None  # if only some documents were looked at: their keys


def with_wrong_guesses(queries: Sequence[Query], seed: str) -> list[tuple[Query, str]]:
    """Pair each query with the guess of another, which is about the same project and so the hardest to tell."""
    places = random.Random(seed).sample(range(len(queries)), len(queries))
    other = dict(zip(places, places[1:] + places[:1], strict=True))
    return [(query, queries[other[place]]["guess"]) for place, query in enumerate(queries)]


def cases_of(corpus: Corpus, trial: Trial, encoder: QueryEncoder | None, kind: str) -> Iterator[Case]:
    """Retrieve as a recall does. With no encoder, these are the cases of keyword mode."""
    query, wrong_guess, group, weight, judged = trial
    relevant = corpus.tagged("key", query["relevant"])
    for place, (guess, share) in enumerate((("", 1.0), (query["guess"], 1.0), (wrong_guess, _WRONG_GUESS_WEIGHT))):
        if place and not guess:
            continue
        found = retrieve(corpus, query["text"], encoder, guess)[0]
        if found.guess or not place:
            seen = None if judged is None else np.isin(found.rows, corpus.tagged("key", judged))
            right = np.isin(found.rows, relevant)
            yield Case(query["text"], found, right, bool(relevant), group, kind, weight * share, seen)


def project_cases(
    projects: Sequence[Project], embedder: Embedder | None, kind: str, others: Sequence[Project] = ()
) -> Iterator[Case]:
    """`others` are projects of another kind, whose notes make mixed stores."""
    for documents, trials, its_kind in _manuals(projects) if kind == MANUAL else _stores(projects, others, kind):
        corpus = Corpus.of(documents, embedder)
        expect(embedder, [text for query, *_ in trials for text in (query["text"], query["guess"])])
        for trial in trials:
            yield from cases_of(corpus, trial, embedder, its_kind)


def off_topic(projects: Sequence[Project], prompts: Sequence[str], embedder: Embedder | None) -> Iterator[Candidates]:
    """Put to each project some prompts that are about other things."""
    expect(embedder, prompts)
    for project in projects:
        corpus = Corpus.of(documents_of([project], _ALL_ASKS), embedder)
        for prompt in prompts:
            parts = retrieve(corpus, prompt, embedder)
            yield max(parts, key=lambda part: float(part.similarity.max()) if len(part.rows) else 0.0)


def on_the_examples(encoder: ProfileEncoder) -> Calibration:
    """Fit a model that ships with no calibration. The examples are notes, so it borrows its doubt of manuals."""
    embedder, (first, *others) = Embedder(encoder), examples.projects()
    cases = list(project_cases(examples.projects(), embedder, NOTES))
    unrelated = list(off_topic(others, [query["text"] for query in first["queries"]], embedder))
    fitted = fitting.fit(cases, unrelated, encoder.profile.keys, "the model-labelled examples in the package")
    for weights in (fitted.bare, fitted.guessed):
        weights.confidence["manual"] = min(weights.confidence["manual"], _DOUBT_OF_MANUALS)
    return fitted


def expect(embedder: Embedder | None, queries: Sequence[str]) -> None:
    """Encode queries together and keep them, so that each is encoded once however many stores it is put to."""
    if embedder and queries:
        for text, vector in zip(queries, embedder.queries(queries, prune=False), strict=True):
            embedder.reuse(text, vector)


def documents_of(projects: Iterable[Project], asks: tuple[int, ...] = _NO_ASKS) -> list[Document]:
    return [
        Document(
            note["id"],
            note["text"],
            tuple(note["asks"][:kept]),
            note["keywords"],
            tuple(note["topics"]),
            page=note.get("page", ""),
        )
        for project in projects
        for note, kept in zip(project["notes"], cycle(asks))
    ]


Store = tuple[list[Document], list[Trial], str]  # and the kind whose threshold it has a say in


def _manuals(projects: Sequence[Project]) -> Iterator[Store]:
    return ((documents_of([project]), _trials(project, _MANUAL_WEIGHT), MANUAL) for project in projects)


def _stores(projects: Sequence[Project], others: Sequence[Project], kind: str) -> Iterator[Store]:
    asked = [project for project in projects if project["queries"]]
    turns = cycle((_NO_ASKS, _ALL_ASKS, _SOME_ASKS))
    # Notes have their most near misses in a project by itself, and tiny or pooled stores would water those down.
    when_odd = "" if kind == NOTES else kind
    for project in asked:
        chance = random.Random(project["name"])
        yield documents_of([project], _NO_ASKS), _trials(project, 1), kind
        yield documents_of([project], _ALL_ASKS), _trials(project, 1), kind
        yield documents_of([project], _SOME_ASKS), _trials(project, _SIDE_WEIGHT), kind
        if others:
            strangers = chance.sample(documents_of(others, asks := next(turns)), _STRANGERS)
            yield documents_of([project], asks) + strangers, _trials(project, _SIDE_WEIGHT), kind
        keys = [note["id"] for note in project["notes"]]
        # Chance seldom makes a young store whose few notes all answer one question.
        several = [query["relevant"] for query in project["queries"] if len(query["relevant"]) > 1]
        for chosen in [chance.sample(keys, size) for size in _SMALL_STORES] + several[:3]:
            documents = [document for document in documents_of([project], next(turns)) if document.key in chosen]
            yield documents, _balanced(_trials(project, 1), set(chosen), chance), when_odd
    for asks, pool in ((_NO_ASKS, [*projects, *others]), (_ALL_ASKS, projects)):
        yield (
            documents_of(pool, asks),
            [trial for project in asked for trial in _trials(project, _SIDE_WEIGHT)],
            when_odd,
        )


def _trials(project: Project, weight: float) -> list[Trial]:
    """A store of less weight is asked only some of a long list of queries."""
    paired = with_wrong_guesses(project["queries"], project["name"])
    paired = paired[:: 1 if weight >= 1 else 1 + len(paired) // 64]
    return [Trial(query, wrong, project["name"], weight * _PROJECT_WEIGHT / len(paired)) for query, wrong in paired]


def _balanced(trials: list[Trial], keys: set[str], chance: random.Random) -> list[Trial]:
    """Give those that a small store answers, and as many that it does not."""
    answerable = [trial for trial in trials if keys.intersection(trial.query["relevant"])]
    others = [trial for trial in trials if not keys.intersection(trial.query["relevant"])]
    return answerable + chance.sample(others, min(len(answerable), len(others)))
