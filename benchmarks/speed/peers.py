"""What a user might assemble instead, tuned. Each gets Cambium's own compiled encoder, passages and vectors."""

import os
import re
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.speed.report import Figures
from benchmarks.speed.sites import Site, keys_of, pieces_of
from benchmarks.speed.yardsticks import times
from cambium import Cambium
from cambium_index.keywords.analysis import STOP_WORDS
from cambium_index.tuning import metrics
from cambium_index.vectors.embeddings import Embedder
from cambium_models.running.encoder import ProfileEncoder
from cambium_models.vectors import Floats

Search = Callable[[str], list[str]]  # the ids of the best ten

_DEPTH = 30  # from each leg, as in Cambium
_RESCORED = 4 * _DEPTH
_ROUNDS = 10


@dataclass(frozen=True)
class Passages:
    owners: list[str]
    texts: list[str]
    vectors: Floats


def compared(place: Site, encoder: ProfileEncoder, count: int) -> Figures:
    """All three in this process, with no MCP, taking turns on the labelled queries."""
    held = {item.id for item in place.texts.items(place.size)}
    queries = [query for query in place.texts.labelled if query.relevant <= held][:count]
    passages = _passages(place, encoder)
    with tempfile.TemporaryDirectory() as folder, Cambium(place.clone, place.settings) as cambium:

        def recall(query: str) -> list[str]:
            reply = cambium.call("recall", query=query, limit=10)
            assert reply["retrieval"] == "hybrid", reply["warnings"]
            return [hit["id"] for hit in (*reply["results"], *reply["weak_matches"])]

        systems = {
            "cambium": recall,
            "lancedb": _lancedb(Path(folder), passages, encoder),
            "sqlite": _sqlite(Path(folder), passages, encoder),
        }
        elapsed: dict[str, list[float]] = {name: [] for name in systems}
        quality: dict[str, list[float]] = {name: [] for name in systems}
        for search in systems.values():
            times(search, place.texts.queries[-20:])
        for start in range(_ROUNDS):
            for name, search in systems.items():
                for query in queries[start::_ROUNDS]:
                    began = time.perf_counter()
                    ranked = search(query.text)
                    elapsed[name].append((time.perf_counter() - began) * 1000)
                    quality[name].append(metrics.ndcg_at_10(metrics.Outcome(ranked, 0, True, query.relevant)))
    return {
        **{f"{name}_in_process_p50": float(np.median(found)) for name, found in elapsed.items()},
        **{f"{name}_ndcg": float(np.mean(found)) for name, found in quality.items()},
        "peer_queries": len(queries),
    }


def _passages(place: Site, encoder: ProfileEncoder) -> Passages:
    cache = Embedder(encoder, place.clone / ".cambium" / "index").cache
    parts = [(item.id, piece) for item in place.texts.items(place.size) for piece in pieces_of(item)]
    vectors = cache.vectors(keys_of([piece for _, piece in parts]))
    return Passages([owner for owner, _ in parts], [piece.text for _, piece in parts], vectors)


def _lancedb(folder: Path, passages: Passages, encoder: ProfileEncoder) -> Search:
    """Its hybrid search, on an HNSW index of quantised vectors and its own text index."""
    os.environ.setdefault("LANCEDB_LOG", "error")  # it warns, at each query, that some columns will be opt-in
    import lancedb
    import pyarrow
    from lancedb.index import FTS, HnswSq

    vectors = pyarrow.FixedSizeListArray.from_arrays(pyarrow.array(passages.vectors.ravel()), encoder.width)
    rows = pyarrow.table({"id": passages.owners, "text": passages.texts, "vector": vectors})
    table = lancedb.connect(folder / "lance").create_table("passages", rows)
    table.create_index("vector", config=HnswSq(distance_type="cosine", num_partitions=1))
    table.create_index("text", config=FTS(with_position=False))

    def search(query: str) -> list[str]:
        hybrid = table.search(query_type="hybrid").vector(encoder.query(query)).text(" ".join(_words(query)) or "-")
        return _first_ten(hybrid.distance_type("cosine").select(["id"]).limit(_DEPTH).to_arrow()["id"].to_pylist())

    return search


def _sqlite(folder: Path, passages: Passages, encoder: ProfileEncoder) -> Search:
    """FTS5 while the query is encoded; sqlite-vec's scan of sign bits, scored again; and reciprocal rank fusion."""
    import apsw  # not every Python's own sqlite3 can load an extension
    import sqlite_vec

    database = apsw.Connection(str(folder / "sqlite.db"))
    database.enable_load_extension(True)
    database.load_extension(sqlite_vec.loadable_path())
    database.execute(
        f"""pragma mmap_size = 2000000000; pragma cache_size = -200000;
        create virtual table words using fts5(text, tokenize = 'porter unicode61');
        create virtual table signs using vec0(bits bit[{encoder.width}]);
        create table vectors (id integer primary key, vector blob);"""
    ).fetchall()
    with database:
        blobs = [(row, vector.tobytes()) for row, vector in enumerate(passages.vectors)]
        database.executemany("insert into words (rowid, text) values (?, ?)", enumerate(passages.texts))
        database.executemany("insert into signs (rowid, bits) values (?, vec_quantize_binary(?))", blobs)
        database.executemany("insert into vectors values (?, ?)", blobs)
    database.execute("insert into words (words) values ('optimize')")
    by_words = f"select rowid from words where words match ? order by rank limit {_DEPTH}"
    by_meaning = f"""
        with near as materialized (select rowid from signs where bits match vec_quantize_binary(?1) and k = {_RESCORED})
        select id from near join vectors on id = near.rowid order by vec_distance_cosine(vector, ?1) limit {_DEPTH}"""

    def search(query: str) -> list[str]:
        vector = encoder.start_query(query)
        words = " OR ".join(f'"{word}"' for word in _words(query))
        legs: list[list[Any]] = [database.execute(by_words, [words]).fetchall() if words else []]
        legs.append(database.execute(by_meaning, [vector().tobytes()]).fetchall())
        scores: dict[str, float] = {}
        for leg in legs:
            for rank, owner in enumerate(dict.fromkeys(passages.owners[row] for (row,) in leg)):
                scores[owner] = scores.get(owner, 0) + 1 / (60 + rank)
        return _first_ten(sorted(scores, key=scores.__getitem__, reverse=True))

    return search


def _words(query: str) -> list[str]:
    return [word for word in dict.fromkeys(re.findall(r"\w+", query.lower())) if word not in STOP_WORDS]


def _first_ten(owners: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(owners))[:10]
