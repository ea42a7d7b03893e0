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
from cambium.recall.pipeline import search
from cambium.runtime.call import Call
from cambium_index.keywords.keyword_index import KeywordIndex
from cambium_index.storage import segment
from cambium_system import files
from tests.support.world import git, ids, local_items, remote_items, write_local

NOTES = datasets.pooled("all", map(datasets.project, FIT_PROJECTS))
GONE = {"id": "gone", "content": "The zeppelin hangar is locked."}
ODD = [{"id": "half \ud83d pair", "content": '备份 Größe\n"quoted"\u2028line'}, {"id": "stop", "content": "the and of"}]
ITEMS = [*(item.stored() for item in NOTES.items[:430]), *ODD, GONE]
QUERIES = [query.text for query in NOTES.queries[:1000:125]] + ["zepelin hangar", "备份"]


def answers(cambium):
    found = [search(Call(cambium._session), query, 5).hits for query in QUERIES]
    return [[(hit.key, round(hit.relevance, 6), held.item.content) for hit, held in hits] for hits in found]


def answers_of_a_new_process(clone):
    with Cambium(clone) as cambium:
        return answers(cambium)


def answers_of_a_rebuild(clone):
    shutil.rmtree(clone / ".cambium" / "index", ignore_errors=True)
    return answers_of_a_new_process(clone)


def index_files(clone):
    return [path for path in clone.glob(".cambium/index/**/*") if path.is_file() and path.stat().st_size]


@pytest.fixture
def expected(world, remote, clone):
    """These are the answers of the process that saved the index of a local and a team store."""
    world.commit_to(remote, "cambium", {"knowledge.json": json.dumps({"items": ITEMS[:200]})})
    write_local(clone, ITEMS[200:])
    with Cambium(clone) as cambium:
        Call(cambium._session).read(fetch=True)
        return answers(cambium)


@pytest.fixture
def analysed(expected, monkeypatch):
    """These are the keys of the documents that are analysed from here on."""
    done, entry = [], segment.entry
    monkeypatch.setattr(segment, "entry", lambda content_hash, new: done.append(new.key) or entry(content_hash, new))
    return done


def test_a_start_and_a_counted_recall_analyse_nothing(clone, expected, analysed):
    with Cambium(clone) as cambium:
        assert ids(cambium.call("recall", query="zeppelin hangar")["results"]) == ["gone"]
    assert local_items(clone)["gone"]["trust"]["recalls"] == 1
    assert (answers_of_a_new_process(clone), analysed) == (expected, [])


def test_after_an_edit_only_that_is_analysed_and_no_removed_word_is_offered(clone, analysed):
    edited, new = ITEMS[200] | {"content": "Moor the blimp at the mast."}, {"id": "new", "content": "Lunch is at noon."}
    write_local(clone, [edited, new, *ITEMS[205:-1]])
    before = list(clone.glob(".cambium/index/segment-*"))
    with Cambium(clone) as cambium:
        reply = cambium.call("recall", query="zepelin bilimp mast", explain=True)
    assert sorted(analysed) == sorted([edited["id"], "new"])
    assert [*reply["results"], *reply["weak_matches"]][0]["explanation"]["corrections"] == {"bilimp": "blimp"}
    assert list(clone.glob(".cambium/index/segment-*")) == before != []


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
def test_a_damaged_index_changes_no_answer_and_reaches_no_store(world, remote, clone, expected, damage):
    for path in index_files(clone):
        DAMAGE[damage](path)
    cambium = world.open(clone)
    assert answers(cambium) == expected
    for item in (ITEMS[0], GONE):
        cambium.call("verify_entry", item_id=item["id"])
    stored = remote_items(remote) | local_items(clone)
    assert {key: item["content"] for key, item in stored.items()} == {item["id"]: item["content"] for item in ITEMS}


def test_the_index_can_be_deleted_under_a_running_process(world, clone, expected):
    running = world.open(clone)
    running.call("status")
    shutil.rmtree(clone / ".cambium" / "index")
    assert answers(running) == expected
    item_id = running.call("capture", content="Lunch is at noon.")["item"]["id"]
    assert ids(running.call("recall", query="lunch at noon")["results"]) == [item_id]


def test_one_wrong_bit_in_any_file_of_a_segment_is_noticed(clone, expected, analysed):
    chance = random.Random(0)
    for _ in range(4):
        path = chance.choice(sorted(clone.glob(".cambium/index/segment-*/[!.]*")))
        data = bytearray(path.read_bytes())
        data[chance.randrange(len(data))] ^= 1
        path.write_bytes(data)
        analysed.clear()
        assert (answers_of_a_new_process(clone), len(analysed)) == (expected, len(ITEMS))


def test_a_read_only_disk_serves_what_is_saved_and_holds_the_rest_in_memory(clone, expected, analysed, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.EROFS, "Read-only file system")

    for name in ("replace", "locked"):
        monkeypatch.setattr(files, name, refuse)
    assert (answers_of_a_new_process(clone), analysed) == (expected, [])
    assert answers_of_a_rebuild(clone) == expected
    assert not list(clone.glob(".cambium/index/segment-*"))


def test_another_worktree_starts_from_the_same_files_and_reindex_takes_removed_text_out(
    world, clone, expected, analysed
):
    git(clone, "worktree", "add", "--quiet", "--detach", other := world.folder / "other")
    assert (answers_of_a_new_process(other), analysed) == (expected, [])
    write_local(clone, ITEMS[200:-1])
    assert "gone" not in str(answers_of_a_new_process(clone))
    [folder] = clone.glob(".cambium/index/segment-*")
    assert KeywordIndex.open(folder).frequency("zeppelin") == 1
    with Cambium(clone) as cambium:
        reindexed(Call(cambium._session))
    [folder] = clone.glob(".cambium/index/segment-*")
    assert KeywordIndex.open(folder).frequency("zeppelin") == 0
