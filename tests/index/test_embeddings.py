"""The cache of embeddings gives the right vector or none, whatever happens to its file."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

from cambium_index.vectors.embeddings import EmbeddingCache
from cambium_models.vectors import unit

VECTORS = unit(np.random.default_rng(0).normal(size=(2_000, 100)).astype(np.float32))
KEYS = np.random.default_rng(0).integers(0, 2**64, len(VECTORS), dtype=np.uint64)


@pytest.fixture
def cache(tmp_path):
    cache = EmbeddingCache(tmp_path / "embeddings.sqlite", 100)
    cache.add(KEYS[:1_500].tolist(), VECTORS[:1_500])
    return cache


def held(cache):
    """Give the places of the keys that it has, each of which must give its own vector."""
    found = cache.vectors(KEYS)
    places = np.flatnonzero(found.any(axis=1))
    assert np.allclose(found[places], VECTORS[places], atol=0.01)
    return places.tolist()


def test_it_takes_in_what_others_add_and_remove(cache):
    other = EmbeddingCache(cache.path, 100)
    other.add(KEYS[1_500:].tolist(), VECTORS[1_500:])
    assert held(cache) == list(range(2_000))
    assert other.keep_only(KEYS[::2].copy()) == len(cache) == 1_000
    assert held(cache) == list(range(0, 2_000, 2))


def test_a_damaged_row_costs_only_its_own_vector(cache):
    with closing(sqlite3.connect(cache.path)) as database, database:
        database.execute("UPDATE vectors SET code = randomblob(100) WHERE key = ?", KEYS[:1].view(np.int64).tolist())
    assert held(cache) == list(range(1, 1_500))


@pytest.mark.parametrize("damage", [b"", b"no database" * 999, None])
def test_a_damaged_or_deleted_file_is_made_again(cache, damage):
    cache.path.unlink() if damage is None else cache.path.write_bytes(damage)
    cache.add(KEYS[1_500:].tolist(), VECTORS[1_500:])
    assert (held(EmbeddingCache(cache.path, 100)), cache.fault) == (list(range(1_500, 2_000)), "")
