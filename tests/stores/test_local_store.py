import json

import pytest

from cambium import CambiumError
from tests.support.world import git, local_file, local_items, write_local

ITEMS = [{"id": "k-1", "content": "Größe first"}, {"id": "k-2", "content": "second"}]
CLEAN = json.dumps({"items": ITEMS}, indent=2, ensure_ascii=False)


def known(cambium):
    reply = cambium.call("session_primer", limit=50)
    return {row["id"]: row["content"] for row in reply["known"]}, reply["warnings"]


def save(project, data):
    local_file(project).parent.mkdir(exist_ok=True)
    local_file(project).write_bytes(data)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (CLEAN.replace("    {", "<<<<<<< HEAD\n    {", 1).encode(), "merge conflict markers"),
        (CLEAN[:-30].encode(), r"line \d+ column"),
        (b"", "is empty"),
        (CLEAN.encode("cp1252"), r"is not UTF-8 \(line 5\)"),
        (json.dumps(ITEMS).encode(), '"items" array'),
        (CLEAN.replace("items", "Items").encode(), '"items" array'),
        (CLEAN[:-2].encode() + b',\n  "items": []\n}', '"items" twice'),
        (b'{"items": [], "x": ' + b"[" * 100 + b"]" * 100 + b"}", "limit of 64"),
        (b"[" * 5_000, "limit of 64"),
    ],
    ids=["conflict", "cut", "empty", "cp1252", "array", "misnamed", "twice", "deep", "very deep"],
)
def test_a_damaged_store_is_named_and_left_alone_until_it_is_repaired(cambium, project, data, cause):
    save(project, data)
    with pytest.raises(CambiumError, match=f"{local_file(project)} .*{cause}.*fix the JSON by hand"):
        cambium.call("capture", content="new")
    assert str(local_file(project)) in known(cambium)[1][0]
    assert local_file(project).read_bytes() == data

    save(project, CLEAN.encode())
    cambium.call("capture", content="new")
    assert len(local_items(project)) == 3


def test_other_scopes_serve_while_the_local_store_is_damaged(scopes):
    cambium = scopes.open(team=ITEMS)
    save(scopes.clone, b"{")
    assert set(known(cambium)[0]) == {"k-1", "k-2"}
    assert cambium.call("status")["scopes"]["team"]["total"] == 2


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        json.dumps({"items": ITEMS[::-1]}).encode(),
        json.dumps({"items": ITEMS}, indent="\t").encode(),
    ],
    ids=["bom", "crlf", "utf-16", "one line", "tabs"],
)
def test_a_store_as_an_editor_saves_it_reads_normally_and_is_written_clean(cambium, project, data):
    save(project, data)
    assert known(cambium) == ({"k-1": "Größe first", "k-2": "second"}, [])
    new = cambium.call("capture", content="naïve 备份")["item"]
    text = local_file(project).read_bytes().decode()
    assert json.loads(text) == {"items": sorted([*ITEMS, new], key=lambda item: item["id"])}
    assert text == json.dumps(json.loads(text), indent=2, ensure_ascii=False) + "\n"


def test_malformed_items_are_skipped_with_a_warning_and_kept_on_write(cambium, project):
    malformed = [None, {"id": "k-3", "content": 42}, {"id": "k-1", "content": "a second k-1"}, {"content": "x"}, "text"]
    write_local(project, ITEMS + malformed)
    served, warnings = known(cambium)
    assert served == {"k-1": "Größe first", "k-2": "second"}
    assert "entry 3 (no id)" in warnings[0]
    assert "entry 4 (k-3), which stays in the file: content" in warnings[1]
    assert "same id" in warnings[2]
    assert "2 more" in warnings[3]

    cambium.call("endorse", item_id="k-1")
    written = json.loads(local_file(project).read_bytes())["items"]
    assert [entry for entry in malformed if entry not in written] == []
    assert len(written) == 7
    assert known(cambium)[0] == served


def test_unknown_fields_survive_at_every_level_through_edits_and_promotion(scopes):
    stamp = {"by": "agent-b", "at": "2026-01-01", "note": "", "role": "lead"}
    extra = {"self": 1, "stored": [None], "active": {"deep": [1.5, "é"]}, "model_config": "x", "_private": True}
    item = ITEMS[0] | extra | {"source": {"url": "x"}, "trust": {"self": 2, "endorsements": [stamp]}}
    save(scopes.clone, json.dumps({"version": 7, "items": [item], "imported": {"other": ["a"]}}).encode())
    cambium = scopes.open(team=[ITEMS[0]])
    cambium.call("promote", item_id="k-1")
    cambium.call("verify_entry", item_id="k-1")

    stored = scopes.stored("team")["k-1"]
    assert {name: stored[name] for name in extra} == extra
    assert (stored["source"], stored["trust"]["self"], stored["trust"]["endorsements"]) == ({"url": "x"}, 2, [stamp])
    assert json.loads(local_file(scopes.clone).read_bytes()) == {
        "items": [],
        "version": 7,
        "imported": {"other": ["a"]},
    }


def test_an_item_typed_by_hand_needs_only_an_id_and_content(cambium, project):
    assert known(cambium) == ({}, [])
    loose = {"id": "my note", "content": "Half \ud83d pair", "tags": "a, b", "why": None, "trust": None, "status": None}
    write_local(project, [ITEMS[0] | {"status": "Active "}, loose | {"type": "Memory"}])
    assert known(cambium) == ({"k-1": "Größe first", "my note": "Half \ufffd pair"}, [])

    item = cambium.call("endorse", item_id="my note")["item"]
    assert (item["type"], item["tags"], item["why"], item["trust"]["recalls"]) == ("memory", ["a", "b"], "", 0)
    assert local_items(project)["my note"]["content"] == loose["content"]

    local_file(project).unlink()
    assert known(cambium) == ({}, [])


def test_a_linked_worktree_and_a_subfolder_share_the_main_clones_store(world):
    clone = world.clone(world.remote())
    git(clone, "worktree", "add", "--quiet", world.folder / "feature")
    (clone / "src").mkdir()
    for folder in (world.folder / "feature", clone / "src"):
        assert world.open(folder).call("capture", content="note")["item"]["project"] == "billing"
    assert len(local_items(clone)) == 2


def test_a_write_keeps_the_files_link_and_mode(cambium, project, world):
    target = world.folder / "elsewhere.json"
    target.write_text(CLEAN, encoding="utf-8")
    target.chmod(0o600)
    local_file(project).parent.mkdir()
    local_file(project).symlink_to(target)
    cambium.call("capture", content="new")
    assert (len(json.loads(target.read_bytes())["items"]), target.stat().st_mode & 0o777) == (3, 0o600)


def test_a_write_that_cannot_be_made_says_so(cambium, project):
    (project / ".cambium").write_bytes(b"")
    with pytest.raises(CambiumError, match="Nothing was stored"):
        cambium.call("capture", content="new")
