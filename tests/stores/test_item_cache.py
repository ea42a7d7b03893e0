"""The SQLite cache of items always gives what knowledge.json holds."""

import json
import random
import shutil

import pytest

from cambium import CambiumError
from cambium.notes.entries import hash_of
from cambium.notes.items import Item
from cambium.notes.snapshot import Snapshot
from cambium.stores import codec, item_cache
from cambium.stores.item_cache import DerivedStore
from cambium.stores.local import LocalStore
from tests.doctor.support import home_of
from tests.support.world import local_file, write_local

ITEMS = [{"id": f"k-{number:04}", "content": f"Größe {number} " + "x" * 50} for number in range(0, 1_200, 2)]


@pytest.fixture
def opened(project):
    """Opens the local store as another process would."""
    write_local(project, ITEMS)
    return lambda: LocalStore(home_of(project))


def contents(store):
    return [item.stored() for item in store.snapshot().items.values()]


def cache_file(project):
    return project / ".cambium" / "index" / "local.entries"


def test_a_second_process_and_a_write_parse_no_file(opened, project, monkeypatch):
    opened().snapshot()
    monkeypatch.delattr(codec, "decode")
    opened().apply(lambda draft: draft.put(Item(id="k-0001", content="new")))
    assert contents(opened()) == json.loads(local_file(project).read_bytes())["items"]
    assert len(opened().snapshot().items) == len(ITEMS) + 1


def test_writes_by_two_processes_and_by_hand_keep_the_file_whole_and_sorted(opened, project, monkeypatch):
    monkeypatch.setattr(item_cache, "_FEW", 5)  # so that unused rows are deleted under the other's snapshot
    stores, expected, dice = [opened(), opened()], {item["id"]: item for item in ITEMS}, random.Random(1)
    for turn in range(30):
        edits = {f"k-{dice.randrange(1_201):04}": dice.random() < 0.7 for _ in range(dice.choice([1, 3, 60]))}
        for item_id, stays in edits.items():
            expected[item_id] = {"id": item_id, "content": f"é {turn}"} if stays else None
        items = sorted(filter(None, expected.values()), key=lambda item: item["id"])

        def change(draft, edits=edits):
            for item_id, stays in edits.items():
                draft.put(Item(**expected[item_id])) if stays else draft.remove(item_id)

        if turn % 7 == 3:
            write_local(project, dice.sample(items, len(items)))
            continue
        dice.choice(stores).apply(change)
        assert json.loads(local_file(project).read_bytes()) == {"items": items}
        assert contents(dice.choice(stores)) == items


@pytest.mark.parametrize("running", [False, True])
@pytest.mark.parametrize("damage", ["deleted", "emptied", "cut short", "a text", "the table", "another format"])
def test_a_damaged_cache_is_rebuilt(opened, project, monkeypatch, damage, running):
    store = opened()
    store.snapshot().items.parsed.clear()
    data = cache_file(project).read_bytes()
    if damage == "deleted":
        shutil.rmtree(cache_file(project).parent)
    else:
        cache_file(project).write_bytes(
            {
                "emptied": b"",
                "cut short": data[: len(data) // 2],
                "a text": data.replace(b"e 400 x", b"e 400 y"),
                "the table": data.replace(b'"k-0400","', b'"k-0401","'),
                "another format": data[:60] + b"\0\0\0\x63" + data[64:],
            }[damage]
        )
    assert contents(store if running else opened()) == ITEMS
    assert contents(opened()) == ITEMS
    monkeypatch.delattr(codec, "decode")
    assert contents(opened()) == ITEMS


def test_a_snapshot_whose_text_is_gone_gives_the_newer_item(opened, project):
    snapshot = opened().snapshot()
    snapshot.items.parsed.clear()
    write_local(project, [*ITEMS[2:], ITEMS[0] | {"content": "newer"}])
    cache_file(project).unlink()
    assert [snapshot.items.get(item["id"]) for item in ITEMS[:3]] == [
        Item(id="k-0000", content="newer"),
        None,
        Item(**ITEMS[2]),
    ]
    with pytest.raises(CambiumError, match="edited during this call"):
        list(snapshot.items.at([0], exactly=True))


def test_an_edit_of_the_same_size_during_a_write_is_not_overwritten(opened, project):
    store = opened()
    store.apply(lambda draft: draft.remove("k-0000"))

    def change(draft):
        with local_file(project).open("r+b") as file:
            file.seek(file.read().index(b"xxx"))
            file.write(b"yyy")
        draft.remove("k-0002")

    with pytest.raises(CambiumError, match="edited during this write"):
        store.apply(change)
    assert "yyy" in store.snapshot().items["k-0002"].content


def test_exact_copies_are_found_by_their_text():
    items = [
        {"id": "a", "content": "Same "},
        {"id": "b", "content": "Same", "why": "x"},
        {"id": "c", "content": "Same"},
    ]
    snapshot = codec.decode(json.dumps({"items": items}).encode(), Snapshot(), "file", "")
    assert [item.id for item in snapshot.copies_of(Item(id="d", content="Same"))] == ["a", "c"]


def test_a_derived_store_builds_on_its_last_result_or_on_a_similar_ones(project):
    def add(name):
        return lambda draft: draft.put(Item(id=name, content=name))

    home = home_of(project)
    DerivedStore(home, "main").at("1", add("a"))
    assert list(DerivedStore(home, "main").at("1", None).items.values()) == [Item(id="a", content="a")]
    assert list(DerivedStore(home, "linked", like="main").at("2", add("b")).items) == ["a", "b"]
    assert list(DerivedStore(home, "main").at("3", add("c")).items) == ["a", "c"]


def test_a_derived_snapshot_that_comes_out_otherwise_the_second_time_still_has_each_item(project):
    turns = iter(["first", "second"])
    snapshot = DerivedStore(home_of(project), "main").at(
        "1", lambda draft: draft.put(Item(id="a", content=next(turns)))
    )
    snapshot.items.parsed.clear()
    shutil.rmtree(project / ".cambium")
    assert list(snapshot.items.at([0], exactly=True)) == [Item(id="a", content="second")]


def test_the_format_version_is_raised_whenever_the_same_file_gives_another_table():
    items = [
        {"id": "a", "content": "é", "why": "w", "tags": "x, y", "trust": {"recalls": 2, "endorsements": [{"by": "b"}]}},
        {
            "id": "b",
            "content": "",
            "status": "Deprecated",
            "type": "skill",
            "source": {"system": "s", "imported": True},
        },
        {"id": "c", "content": 3},
    ]
    snapshot = codec.decode(json.dumps({"items": items, "other": [1.5]}).encode(), Snapshot(), "file", "")
    assert (item_cache.FORMAT_VERSION, hash_of(b"".join(item_cache._parts("", snapshot)))) == (1, 8542710101849810807)
