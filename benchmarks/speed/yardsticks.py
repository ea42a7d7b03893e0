"""What the measurements are compared with, and those that need no server. Times are in milliseconds."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from benchmarks.quality import studies
from benchmarks.scratch import MODEL_CACHE, scratch_project
from benchmarks.speed import sites
from benchmarks.speed.sites import Site
from cambium.notes.items import Held
from cambium.runtime.call import Call, no_progress
from cambium.runtime.documents import document
from cambium.runtime.session import Session
from cambium_index.tuning import metrics
from cambium_index.vectors.dense import pieces
from cambium_index.vectors.vector_cache import VectorCache
from cambium_models import manifest
from cambium_models.profiles import PROFILES
from cambium_models.running import reference
from cambium_models.running.encoder import Encoder

T = TypeVar("T")
PROFILE = PROFILES["default"]


def times(work: Callable[[T], object], inputs: Iterable[T]) -> list[float]:
    found = []
    for given in inputs:
        began = time.perf_counter()
        work(given)
        found.append((time.perf_counter() - began) * 1000)
    return found


def write_and_embed(place: Site, encoder: Encoder) -> float:
    """Writing the local store's file once, durably, and embedding one item."""
    data = (place.clone / ".cambium" / "knowledge.json").read_bytes()

    def write(number: int) -> None:
        with (place.clone / "yardstick").open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())

    new_items = [pieces(document(Held("local", item))) for item in sites.items(60, 1_000_001)[::2]]
    embedding = times(lambda parts: encoder.texts([(part.text, part.is_ask) for part in parts]), new_items)
    return float(np.median(times(write, range(20))) + np.median(embedding))


def agreement_with_exact_scan(place: Site, queries: list[str]) -> float:
    """The share of the top 10 that is the same when every vector is scored."""
    session = Session(overrides=place.settings)
    try:
        call = Call(session)
        call.read(searchable=True)
        engine = call.space.search.engine
        engine.embed_all(no_progress)
        assert engine.corpus.dense
        found = []
        for engine.corpus.dense.exact in (False, True):
            found.append([{hit.key for hit in engine.search(query, 10).hits} for query in queries])
    finally:
        session.close()
    return float(np.mean([len(quick & exact) / len(exact) for quick, exact in zip(*found, strict=True)]))


def reference_models() -> list[Any]:
    return [reference.load(reference.download(model)) for model in PROFILE.models]


def assembled_stack(place: Site, encoder: Encoder, models: list[Any], queries: list[str]) -> list[float]:
    """sentence-transformers with the same models, and LanceDB's hybrid search, in this process."""
    import lancedb

    cache = VectorCache(next((place.clone / ".cambium" / "index").glob("embeddings-*.bin")), encoder.width)
    cache.refresh()
    documents = [document(Held("local", item)) for item in place.items]
    vectors = cache.vectors([cache.slots[pieces(found)[0].key] for found in documents])
    rows = [
        {"id": found.key, "text": " ".join((found.text, *found.asks)), "vector": vector}
        for found, vector in zip(documents, vectors, strict=True)
    ]
    with tempfile.TemporaryDirectory() as folder:
        table = lancedb.connect(folder).create_table("items", rows)
        table.create_fts_index("text")

        def search(query: str) -> None:
            vector = np.concatenate([model.encode(query, normalize_embeddings=True) for model in models])
            table.search(query_type="hybrid").vector(vector).text(query.replace('"', " ")).limit(5).to_list()

        return times(search, queries)[20:]


def reindexing(models: list[Any], count: int) -> tuple[float, float]:
    """Items a second: a full reindex, and sentence-transformers' `encode` on the same texts."""
    held = sites.items(count)
    texts = [piece.text for item in held for piece in pieces(document(Held("local", item)))]
    with tempfile.TemporaryDirectory() as folder, scratch_project("default", Path(folder)) as scratch:
        scratch.hold(held[:1])
        scratch.write(held)
        [ours] = times(lambda engine: engine.reindex(no_progress, full=True), [scratch.engine])
    theirs = sum(times(lambda model: model.encode(texts), models))
    return count / ours * 1000, count / theirs * 1000


def ndcg_lost_by_compiling() -> float:
    """On the test projects without asks, against the same models run by sentence-transformers in float32."""
    found = []
    with tempfile.TemporaryDirectory() as folder:
        for model in PROFILE.models:
            copy = shutil.copytree(model.folder_in(MODEL_CACHE), model.folder_in(Path(folder)))
            compiled = manifest.read(copy)
            assert compiled
            manifest.write(
                copy, compiled.model_copy(update={"runtime": "sentence-transformers", "precision": "float32"})
            )
        for cache in (Path(folder), MODEL_CACHE):
            with scratch_project("default", CAMBIUM_CACHE_DIR=str(cache)) as scratch:
                found.append(metrics.summarise(studies.on_notes(scratch, studies.NO_ASKS))["ndcg@10"]["value"])
    return found[0] - found[1]
