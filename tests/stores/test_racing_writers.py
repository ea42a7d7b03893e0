"""Writers that share no lock: an editor and the store, or two commands that replace one file."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.scratch import scratch_project
from cambium import CambiumError
from cambium.base import files
from cambium.config.home import Home
from cambium.notes.items import Item
from cambium.stores.local import LocalStore
from cambium_models import calibration
from tests.support.world import local_file, local_items, write_local

TYPED = [{"id": "k-typed", "content": "Saved in an editor"}]


@pytest.mark.parametrize("before", [None, [{"id": "k-1", "content": "first"}]], ids=["no file", "a file"])
def test_an_edit_saved_during_a_write_is_kept_and_the_write_says_so(project, before):
    if before:
        write_local(project, before)
    store = LocalStore(Home(project / ".cambium", "billing"))

    def add_while_edited(draft):
        write_local(project, TYPED)
        draft.put(Item(id="k-new", content="new"))

    with pytest.raises(CambiumError, match=r"edited during this write.*Nothing was stored"):
        store.apply(add_while_edited)
    assert list(local_items(project)) == list(store.snapshot().items) == ["k-typed"]
    assert list(local_file(project).parent.glob("*.tmp")) == []

    store.apply(lambda draft: draft.put(Item(id="k-new", content="new")))
    assert set(local_items(project)) == {"k-typed", "k-new"}


def test_a_file_replaced_by_several_at_once_is_always_one_writers_whole(tmp_path):
    path = tmp_path / "config.json"
    versions = [json.dumps([writer] * 3_000 * writer).encode() for writer in range(1, 5)]

    def replace_and_read(data):
        files.replace(path, data)
        return path.read_bytes()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(replace_and_read, versions * 25)) <= set(versions)
    assert list(tmp_path.iterdir()) == [path]


def test_a_killed_writers_leftover_is_reused(tmp_path):
    path = tmp_path / "config.json"
    (tmp_path / ".config.json.tmp").write_bytes(b"cut short, and longer than what follows")
    files.replace(path, b"{}")
    assert [(found, found.read_bytes()) for found in tmp_path.iterdir()] == [(path, b"{}")]


def test_a_calibration_saved_by_several_at_once_is_whole(tmp_path):
    fitted, path = calibration.read(calibration.shipped_path(calibration.KEYWORD), []), tmp_path / "own.json"
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fitted.save, [path] * 60))
    assert calibration.read(path, []) == fitted
    assert list(tmp_path.iterdir()) == [path]


def test_a_benchmarks_store_is_swapped_whole_while_counts_are_written(tmp_path):
    def count(draft):
        for item in draft.base.items.values():
            draft.put(item.changed(trust=item.trust.changed(recalls=item.trust.recalls + 1)))

    with scratch_project("none", tmp_path) as scratch, ThreadPoolExecutor(1) as pool:
        local = scratch.session.state().space.local
        for turn in range(40):
            counting = pool.submit(local.apply, count)
            scratch.hold([Item(id=f"k-{turn}", content="note")])
            counting.result()
            assert list(local.snapshot().items) == [f"k-{turn}"]
