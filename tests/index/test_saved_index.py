"""A process opens what another saved, and answers as one that read and analysed everything."""

import errno
import json
import random
import shutil

import pytest

from benchmarks import datasets
from benchmarks.datasets import FIT_PROJECTS
from cambium import Cambium
from cambium.cli.maintenance import reindexed
from cambium.notes import entries
from cambium.runtime.call import Call
from cambium.stores import codec
from cambium_index.disk import mapping, parcel
from cambium_index.keywords.terms import TermsWriter
from cambium_system import files
from tests.support.world import git, ids, local_file, local_items, remote_items, write_local

NOTES = datasets.pooled("all", map(datasets.project, FIT_PROJECTS))
GONE = {"id": "gone", "content": "The zeppelin hangar is locked."}
ODD = [{"id": "half \ud83d pair", "content": '备份 Größe\n"quoted"\u2028line'}, {"id": "stop", "content": "the and of"}]
ITEMS = [*(item.stored() for item in NOTES.items[:430]), *ODD, GONE]
QUERIES = [query.text for query in NOTES.queries[:1000:125]] + ["zepelin hangar", "备份"]


def answers(cambium):
    call = Call(cambium._session)
    catalog = call.read(searchable=True)
    found = [call.space.search.engine.search(query, 5).hits for query in QUERIES]
    return [[(hit.key, round(hit.relevance, 6), catalog.get(hit.key).item.content) for hit in hits] for hits in found]


def answers_of_a_new_process(clone):
    with Cambium(clone) as cambium:
        return answers(cambium)


def answers_of_a_rebuild(clone):
    shutil.rmtree(clone / ".cambium" / "index", ignore_errors=True)
    return answers_of_a_new_process(clone)


def index_files(clone):
    found = [*clone.glob(".cambium/index/*"), *clone.glob(".git/cambium/*/*.entries")]
    return [path for path in found if path.stat().st_size]


@pytest.fixture
def expected(world, remote, clone, monkeypatch):
    """The answers of the process that saved the index of a local and a team store."""
    monkeypatch.setattr(parcel, "_HELD_UP_TO", 0)  # so that these files are read as large ones are
    world.commit_to(remote, "cambium", {"knowledge.json": json.dumps({"items": ITEMS[:200]})})
    write_local(clone, ITEMS[200:])
    with Cambium(clone) as cambium:
        Call(cambium._session).read(fetch=True)
        return answers(cambium)


@pytest.fixture
def work(expected, monkeypatch):
    """The entries that are parsed and the documents that are analysed, from here on."""
    done, value_of, add = {"parsed": [], "analysed": []}, entries.value_of, TermsWriter.add
    for module in (entries, codec):
        monkeypatch.setattr(module, "value_of", lambda text: done["parsed"].append(text) or value_of(text))
    monkeypatch.setattr(TermsWriter, "add", lambda own, new: done["analysed"].append(new.key) or add(own, new))
    return done


def test_a_start_parses_only_what_it_shows_and_upkeep_and_status_no_more(clone, expected, work):
    with Cambium(clone) as cambium:
        reply = cambium.call("recall", query="zeppelin hangar")
        assert ids(reply["results"]) == ["gone"]
        assert cambium.call("status")["scopes"]["team"]["total"] == 200
    assert local_items(clone)["gone"]["trust"]["recalls"] == 1
    assert {json.loads(text)["id"] for text in work["parsed"]} == {"gone"}
    assert answers_of_a_new_process(clone) == expected
    assert work["analysed"] == []


def test_after_an_edit_only_that_is_read_and_the_answers_are_a_rebuilds(clone, work):
    edited, new = ITEMS[200] | {"content": "Moor the blimp at the mast."}, {"id": "new", "content": "Lunch is at noon."}
    write_local(clone, [edited, new, *ITEMS[220:-1]])
    before = {path: path.read_bytes() for path in clone.glob(".cambium/index/segment-*")}
    with Cambium(clone) as cambium:
        reply = cambium.call("recall", query="zepelin bilimp mast", explain=True)
        assert sorted(work["analysed"]) == sorted([edited["id"], "new"])
        assert len(work["parsed"]) < 10
        assert [*reply["results"], *reply["weak_matches"]][0]["explanation"]["corrections"] == {"bilimp": "blimp"}
        found = answers(cambium)
    assert {path: path.read_bytes() for path in clone.glob(".cambium/index/segment-*")} == before != {}
    assert found == answers_of_a_rebuild(clone)


def garble(path):
    with path.open("r+b") as file:
        for start in range(path.stat().st_size // 9, path.stat().st_size, 300):
            file.seek(start)
            file.write(b"x")


DAMAGE = {
    "garbled": garble,
    "cut short": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "deleted": lambda path: path.unlink(),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_under_a_running_process_changes_no_answer_and_reaches_no_store(world, remote, clone, expected, damage):
    running = world.open(clone)
    running.call("status")
    for path in index_files(clone):
        DAMAGE[damage](path)
    assert answers(running) == expected
    assert answers_of_a_new_process(clone) == expected
    for item in (ITEMS[0], GONE):
        running.call("verify_entry", item_id=item["id"])
    stored = remote_items(remote) | local_items(clone)
    assert {key: item["content"] for key, item in stored.items()} == {item["id"]: item["content"] for item in ITEMS}


def test_one_wrong_byte_anywhere_changes_no_answer(clone, expected, monkeypatch):
    monkeypatch.setattr(mapping, "_copy", None)  # as on a system that has no such call
    chance = random.Random(0)
    for _ in range(4):
        for path in index_files(clone):
            data = bytearray(path.read_bytes())
            data[chance.randrange(len(data))] ^= 1
            path.write_bytes(data)
        assert answers_of_a_new_process(clone) == expected


def test_a_read_only_disk_serves_what_is_saved_and_holds_the_rest_in_memory(clone, expected, work, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.EROFS, "Read-only file system")

    for name in ("replace", "locked"):
        monkeypatch.setattr(files, name, refuse)
    monkeypatch.setattr("tempfile.mkdtemp", refuse)
    assert (answers_of_a_new_process(clone), work["analysed"]) == (expected, [])
    assert answers_of_a_rebuild(clone) == expected
    assert not (clone / ".cambium" / "index").exists()


def test_a_snapshot_whose_file_is_edited_in_place_gives_the_present_item_and_refuses_a_write(world, clone, expected):
    local = Call(world.open(clone)._session).space.local

    def edit_meanwhile(draft):
        write_local(clone, [GONE | {"content": "The hangar is open."}])
        assert draft.base.items.get(ITEMS[300]["id"]) is None
        draft.put(draft.get("gone").changed(why="It was asked for."))

    with pytest.raises(Exception, match="was edited during"):
        local.apply(edit_meanwhile)
    assert [item.content for item in local.snapshot().items.values()] == ["The hangar is open."]


def test_another_worktree_starts_from_the_same_files_and_reindex_takes_removed_text_out(world, clone, expected, work):
    git(clone, "worktree", "add", "--quiet", "--detach", other := world.folder / "other")
    assert (answers_of_a_new_process(other), work["analysed"]) == (expected, [])

    write_local(clone, ITEMS[200:-1])
    assert "gone" not in str(answers_of_a_new_process(clone))
    assert any(b"zeppelin" in path.read_bytes() for path in index_files(clone))
    with Cambium(clone) as cambium:
        reindexed(Call(cambium._session))
    assert not any(b"zeppelin" in path.read_bytes() for path in [*index_files(clone), local_file(clone)])
    assert len(list(clone.glob(".cambium/index/segment-*"))) == 1
