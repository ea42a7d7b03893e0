"""A file of vectors that is too large to be read whole."""

import os

import numpy as np
import pytest

from cambium_index.disk.spans import Damaged
from cambium_index.vectors import vector_cache, vector_file
from cambium_index.vectors.vector_cache import VectorCache
from cambium_models.vectors import unit

VECTORS = unit(np.random.default_rng(0).normal(size=(3_000, 128)).astype(np.float32))
KEYS = list(range(1, 3_001))


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(vector_cache, "HELD_BYTES", 10_000)
    VectorCache(path := tmp_path / "embeddings.bin", 128).add(KEYS[:2_950], VECTORS[:2_950])
    VectorCache(path, 128)  # which leaves the summary
    return path


def held(cache):
    """The keys that it has, each of which must give its own vector and signs."""
    slots = cache.slots_of(np.array(KEYS, dtype=np.uint64))
    found = cache.vectors(slots[slots >= 0])
    assert np.allclose(found, VECTORS[slots >= 0], atol=0.01)
    assert (np.packbits(found > 0, axis=1).view(np.uint64) == cache.signs(slots[slots >= 0]).T).all()
    return set(np.array(KEYS)[slots >= 0].tolist())


def test_it_is_opened_from_its_summary_and_takes_in_what_others_add(path, monkeypatch):
    read, blocks = [], vector_file.blocks
    monkeypatch.setattr(vector_file, "blocks", lambda *given: (read.extend(one) or one for one in blocks(*given)))
    mine = VectorCache(path, 128)
    assert read == []
    VectorCache(path, 128).add(KEYS[2_950:], VECTORS[2_950:])
    mine.refresh()
    assert held(mine) == held(mine.reopened()) == set(KEYS)
    assert len(read) == 2 * 50


@pytest.mark.parametrize(
    ("damage", "left"),
    [
        (lambda path: os.truncate(path, 16 + 1_000 * 152), 1_000),
        (lambda path: path.write_bytes(path.read_bytes()[:-20] + bytes(20)), 2_949),
    ],
)
def test_damage_is_an_error_and_no_crash_and_costs_only_the_damaged_vectors(path, damage, left):
    running = VectorCache(path, 128)
    damage(path)
    with pytest.raises(Damaged):
        held(running)
    assert held(running.reopened(checked=True)) == held(VectorCache(path, 128)) == set(KEYS[:left])


def test_compacting_or_deleting_the_file_leaves_an_open_cache_whole(path):
    running = VectorCache(path, 128)
    compacted = VectorCache(path, 128).keeping_only(np.array(KEYS[::2], dtype=np.uint64))
    assert held(compacted) == held(VectorCache(path, 128)) == set(KEYS[:2_950:2])
    path.unlink()
    running.add(KEYS[2_950:], VECTORS[2_950:])
    assert held(running) == held(VectorCache(path, 128)) == set(KEYS)
