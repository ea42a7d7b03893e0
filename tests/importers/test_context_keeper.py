import gzip
import json
import shutil

from cambium.base import clock, limits
from tests.importers.support import by_ref, contents, copy_context, edit_entry
from tests.support.world import SAMPLES, git, ids, local_file, local_items, remote_items, write_local

ACTIVE = {"dec-001", "dec-003", "dec-004", "dec-005", "con-001", "con-003", "pipe-001"}


def test_active_entries_become_items_with_their_reasons_and_hints(clone, cambium):
    copy_context(clone)
    assert cambium.call("distill")["sources"]["context_keeper"]["status"] == "read"
    items = by_ref(clone)
    assert set(items) == ACTIVE
    decision, pipeline = items["dec-001"], items["pipe-001"]
    assert (decision["kind"], decision["content"]) == ("decision", "Store money as integer minor units")
    assert decision["asks"] == ["cents", "pennies off by one"]
    assert all(part in decision["why"] for part in ("is exact", "Problem: Floating", "Decimal strings (Slow to sum"))
    assert "one cent short" in items["con-001"]["why"]
    assert pipeline["type"] == "skill"
    assert "1. Freeze usage records (gives usage snapshot)\n2. Issue statements" in pipeline["content"]
    before = local_file(clone).read_bytes()
    assert cambium.call("distill")["new_items"] == 0
    assert local_file(clone).read_bytes() == before
    assert cambium.call("status")["imported"] == {"agentsync": 0, "context_keeper": 7, "import": 0}


def test_legacy_entries_keep_their_rationale(clone, cambium):
    copy_context(clone, SAMPLES / "legacy")
    assert cambium.call("distill")["new_items"] == 3
    assert by_ref(clone)["dec-001"]["why"] == "Each entity must show an unbroken sequence."


def test_a_fresh_clone_reads_the_snapshot_and_gets_the_same_items(clone, cambium):
    (clone / ".context-keeper").mkdir()
    shutil.copy(SAMPLES / "memory.json.gz", clone / ".context-keeper")
    assert cambium.call("distill")["new_items"] == len(ACTIVE)
    copy_context(clone)
    reply = cambium.call("distill")
    assert (reply["new_items"], reply["resynced"]) == (0, 0)


def test_a_snapshot_that_is_cut_short_or_unpacks_past_the_limit_is_skipped(clone, cambium, monkeypatch):
    snapshot = clone / ".context-keeper" / "memory.json.gz"
    snapshot.parent.mkdir()
    snapshot.write_bytes((SAMPLES / "memory.json.gz").read_bytes()[:200])
    assert "memory.json.gz could not be read" in cambium.call("distill")["sources"]["context_keeper"]["reason"]
    monkeypatch.setattr(limits, "IMPORT_BYTES", 1 << 20)
    snapshot.write_bytes(gzip.compress(b" " * (2 << 20)))
    assert "limit of 1 MB" in cambium.call("distill")["sources"]["context_keeper"]["reason"]


def test_local_items_follow_edits_supersession_and_revival(clone, cambium):
    copy_context(clone)
    edit_entry(clone, "dec-003", summary="Keep invoice PDFs for 5 years")
    edit_entry(clone, "dec-002", status="active", superseded_by=None)
    cambium.call("distill")
    copy_context(clone)
    edit_entry(clone, "con-003", status="deprecated")
    assert cambium.call("distill")["resynced"] == 3
    items = by_ref(clone)
    assert items["dec-003"]["content"] == "Keep invoice PDFs for 10 years"
    assert items["dec-003"]["history"][0]["content"] == "Keep invoice PDFs for 5 years"
    assert (items["dec-002"]["status"], items["dec-002"]["superseded_by"]) == ("deprecated", items["dec-005"]["id"])
    assert items["con-003"]["status"] == "deprecated"
    edit_entry(clone, "con-003", status="active")
    assert cambium.call("distill")["resynced"] == 1
    assert by_ref(clone)["con-003"]["status"] == "active"


def test_what_people_did_to_an_item_outlasts_later_runs(clone, cambium):
    copy_context(clone)
    cambium.call("distill")
    items = by_ref(clone)
    cambium.call("deprecate", item_id=items["dec-004"]["id"], reason="Wrong")
    cambium.call("revise", item_id=items["dec-001"]["id"], content="Use cents", asks=["cents", "sums drift"])
    edit_entry(clone, "dec-001", retrieval_hints=["rounding"])
    cambium.call("distill")
    items = by_ref(clone)
    assert items["dec-004"]["status"] == "deprecated"
    assert (items["dec-001"]["content"], items["dec-001"]["asks"]) == ("Use cents", ["rounding", "sums drift"])


def test_promoted_copies_are_reported_and_left_alone_until_someone_acts(remote, clone, cambium):
    copy_context(clone)
    cambium.call("distill")
    item_ids = {ref: by_ref(clone)[ref]["id"] for ref in ("dec-003", "dec-004", "con-003")}
    for item_id in item_ids.values():
        cambium.call("promote", item_id=item_id, force=True)
    cambium.call("deprecate", item_id=item_ids["con-003"])
    before = remote_items(remote)
    edit_entry(clone, "dec-003", summary="Keep invoice PDFs for 12 years", updated_at=clock.now())
    edit_entry(clone, "dec-004", status="superseded", updated_at=clock.now())
    edit_entry(clone, "con-003", updated_at=clock.now())
    reply = cambium.call("distill")
    changes = {stale["ref"]: stale["change"] for stale in reply["stale_promoted"]}
    assert changes == {"dec-003": "edited", "dec-004": "retired", "con-003": "revived"}
    assert (reply["new_items"], remote_items(remote)) == (0, before)
    cambium.call("revise", item_id=item_ids["dec-003"], content="Keep invoice PDFs for 12 years")
    cambium.call("verify_entry", item_id=item_ids["dec-004"])
    assert ids(cambium.call("distill")["stale_promoted"]) == [item_ids["con-003"]]


def test_another_projects_entry_with_the_same_id_is_left_alone(world, clone):
    org_remote = world.remote("knowledge")
    theirs = {"id": "k-theirs", "content": "Ship by sea", "project": "freight", "status": "active"}
    theirs["source"] = {"system": "context-keeper", "ref": "dec-001"}
    world.commit_to(org_remote, "main", {"knowledge.json": json.dumps({"items": [theirs | {"id": "k-org"}]})})
    write_local(clone, [theirs])
    cambium = world.open(clone, CAMBIUM_ORG_REPO=world.clone(org_remote))
    copy_context(clone)
    assert cambium.call("distill")["new_items"] == len(ACTIVE)
    edit_entry(clone, "dec-001", status="superseded", superseded_by="dec-005")
    assert cambium.call("distill")["stale_promoted"] == []
    assert contents(clone, "deprecated") == ["Store money as integer minor units"]
    assert local_items(clone)["k-theirs"] == theirs


def test_an_id_that_another_branch_used_for_another_decision_is_another_item(clone, cambium):
    copy_context(clone)
    cambium.call("distill")
    edit_entry(clone, "dec-005", summary="Bill weekly", created_at="2026-12-26T09:00:00+00:00")
    assert cambium.call("distill")["new_items"] == 1
    assert {"Bill weekly", "Generate each invoice when its period closes"} <= set(contents(clone))


def test_a_store_that_cambium_mcp_distilled_into_gains_nothing_twice(world, remote, board):
    board.replay_sample()
    world.commit_to(remote, "cambium", {"knowledge.json": (SAMPLES / "knowledge.team.json").read_bytes()})
    clone = world.clone(remote, "renamed-since")
    copy_context(clone)
    local_file(clone).parent.mkdir()
    shutil.copy(SAMPLES / "knowledge.local.json", local_file(clone))
    cambium = world.open(clone, CAMBIUM_RELEASE_CAPTURE="1")
    reply = cambium.call("distill")
    # It missed two claims, and it reads no pipelines.
    missed = ["agent-b:agent-b/rounding", "agent-b:agent-b/webhooks", "pipe-001"]
    assert [item["source"]["ref"] for item in reply["items"]] == missed
    assert local_items(clone)["k-6c0b59b1"]["content"] == "Keep invoice PDFs for 10 years"
    assert [(stale["id"], stale["change"]) for stale in reply["stale_promoted"]] == [("k-2f09105e", "retired")]
    imported = cambium.call("import_memory", source="json", path=str(SAMPLES / "import-source.json"))
    assert (imported["imported"], imported["duplicates"]) == (0, 2)
    edit_entry(clone, "con-002", status="active")
    again = cambium.call("distill")
    assert (again["new_items"], again["resynced"], local_items(clone)["k-bf325c11"]["status"]) == (0, 1, "active")
    marks = [
        json.loads(path.read_bytes())["imported"] for path in (local_file(clone), SAMPLES / "knowledge.local.json")
    ]
    assert marks[0] == marks[1]


def test_an_unreadable_file_and_a_null_entry_are_named_and_the_rest_imports(clone, cambium):
    copy_context(clone)
    (clone / ".context" / "decisions.json").write_text('[{"id": "dec-001", "summ', encoding="utf-8")
    entries = [None, {"id": "con-009", "rule": "No cafÃ© orders", "tags": "a, b", "reason": 7, "scope": None}]
    (clone / ".context" / "constraints.json").write_text(json.dumps(entries), encoding="utf-8-sig")
    reply = cambium.call("distill")
    assert reply["status"] == "distilled_with_warnings"
    assert any("decisions.json is not valid JSON at line 1" in line for line in reply["warnings"])
    assert any("entry 1 of constraints.json" in line for line in reply["warnings"])
    assert set(by_ref(clone)) == {"con-009", "pipe-001"}
    assert by_ref(clone)["con-009"]["content"] == "No café orders"


def test_a_linked_worktree_reads_its_own_entries_into_the_shared_store(world, clone):
    git(clone, "worktree", "add", "--quiet", world.folder / "feature")
    copy_context(world.folder / "feature")
    world.open(world.folder / "feature").call("distill")
    assert set(by_ref(clone)) == ACTIVE


def test_the_folder_is_found_as_context_keeper_finds_it(world, tmp_path, monkeypatch):
    project = world.project("work/billing")
    (project / "api/src").mkdir(parents=True)
    (tmp_path / "named").mkdir()

    def place(folder, **settings):
        return world.open(folder, **settings).call("distill")["sources"]["context_keeper"].get("place")

    assert place(project) is None
    for folder in (project.parent, project, project / "api"):
        copy_context(folder)
        assert place(project / "api/src") == str(folder / ".context")
    assert place(project) == str(project / ".context")
    assert place(project, CONTEXT_KEEPER_PROJECT=tmp_path / "named") is None
    copy_context(tmp_path / "named")
    assert place(project, CONTEXT_KEEPER_PROJECT=tmp_path / "named") == str(tmp_path / "named/.context")
    for working, found in ((tmp_path / "named", project), (project / "api/src", project / "api")):
        monkeypatch.chdir(working)
        assert place(project) == str(found / ".context")


def test_the_reply_lists_what_followed_its_source(clone, cambium):
    copy_context(clone)
    first = cambium.call("distill")
    assert [report["imported"] for report in first["sources"].values()] == [0, first["new_items"]]
    edit_entry(clone, "dec-001", status="superseded", superseded_by="dec-003")
    row = {"id": by_ref(clone)["dec-001"]["id"], "ref": "dec-001", "source_status": "superseded"}
    assert cambium.call("distill")["resynced_items"] == [row]
