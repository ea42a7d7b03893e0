import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from markdown_it import MarkdownIt

from cambium.base.errors import CambiumError
from tests.stores.host import Host
from tests.stores.rig import RULE, branches, note, script, store_text, tip, wait_until
from tests.support.world import git, remote_items

EDITS = "cambium/generalize"
FIRST = "cambium/promote-k-1"


@pytest.fixture
def host(rig, monkeypatch):
    host = Host(rig)
    monkeypatch.setenv("CAMBIUM_ORG_REPO", str(rig.org_clone))
    monkeypatch.setenv("CAMBIUM_ORG_PR", "1")
    monkeypatch.setenv("CAMBIUM_SYNC_SECONDS", "0")
    yield host
    assert not host.pushes_to_main.exists()


def promote(rig, item_id="k-1", **arguments):
    return rig.call("promote", item_id=item_id, to_scope="org", **arguments)


def test_a_promotion_waits_in_a_pull_request_and_repeating_it_changes_nothing(rig, host):
    rig.seed_team(note("k-1"))
    reply = promote(rig)
    [request] = host.requests
    assert (reply["status"], reply["pr_url"], request["base"], request["head"]) == (
        "pr_opened",
        request["url"],
        "main",
        FIRST,
    )
    assert git(rig.org, "diff", "--name-only", "main", FIRST).split() == ["KNOWLEDGE.md", "knowledge.json"]
    assert "[skip ci]" not in git(rig.org, "log", "--format=%B", f"main..{FIRST}")
    assert rig.call("review_promotions")["org_prs_pending"] == [{"id": "k-1", "pr": request["url"]}]
    before = tip(rig.org, FIRST), tip(rig.remote)
    assert promote(rig)["pr_url"] == request["url"]
    assert (tip(rig.org, FIRST), tip(rig.remote), host.requests) == (*before, [request])

    promote(rig, org_content="A better rule.")
    [request] = host.requests
    assert remote_items(rig.org, FIRST)["k-1"]["content"] == "A better rule."
    assert "A better rule." in request["body"]


@pytest.mark.parametrize("squash", [False, True])
def test_several_open_promotions_all_merge(rig, host, squash):
    names = ["k-1", "k-2", "k-3"]
    rig.seed_team(*map(note, names))
    for name in names:
        promote(rig, name)
    for name in names:
        host.merge(f"cambium/promote-{name}", squash=squash, delete=squash)
        rig.sync()
    assert (list(remote_items(rig.org, "main")), remote_items(rig.remote), len(host.requests)) == (names, {}, 3)
    assert rig.call("export_markdown")["status"] == "published"  # so the merges left KNOWLEDGE.md exact


def test_a_merged_promotion_leaves_team_by_itself_and_keeps_the_reviewers_wording(rig, host):
    rig.seed_team(note("k-1"))
    promote(rig)
    reworded = remote_items(rig.org, FIRST)["k-1"] | {"content": "The reviewer's words."}
    rig.world.commit_to(rig.org, FIRST, {"knowledge.json": store_text([reworded])})
    host.merge(FIRST)
    assert rig.open().call("review_promotions")["org_prs_pending"] == []
    wait_until(lambda: remote_items(rig.remote) == {})
    assert (remote_items(rig.org, "main"), len(host.requests)) == ({"k-1": reworded}, 1)


def test_edits_to_the_team_copy_during_review_follow_in_a_pull_request(rig, host):
    rig.seed_team(note("k-1", "src/refunds.py needs a key."))
    promote(rig, org_content=RULE)
    rig.call("revise", item_id="k-1", why="Providers retry.")
    host.merge(FIRST, squash=True)
    rig.sync()
    item = remote_items(rig.org, EDITS)["k-1"]
    assert (item["content"], item["why"], remote_items(rig.remote)) == (RULE, "Providers retry.", {})


@pytest.mark.parametrize("delete", [False, True])
def test_a_closed_promotion_stays_closed_until_it_is_promoted_again(rig, host, delete):
    rig.seed_team(note("k-1"))
    promote(rig)
    host.close(FIRST, delete=delete)
    rig.seed_org(note("k-other"))
    closed = tip(rig.org, FIRST)
    rig.sync()
    assert (remote_items(rig.remote), tip(rig.org, FIRST), len(host.requests)) == ({"k-1": note("k-1")}, closed, 1)
    assert promote(rig)["pr_url"] == host.requests[1]["url"]
    host.merge(FIRST)


def test_newer_pull_requests_from_forks_hide_nothing_and_are_not_taken_for_ours(rig, host):
    rig.seed_team(note("k-1"))
    url = promote(rig)["pr_url"]
    host.close(FIRST)
    host.open_from_forks(FIRST, 40)
    rig.sync()
    assert "promotion" not in remote_items(rig.remote)["k-1"]
    assert url != promote(rig)["pr_url"] == host.requests[-1]["url"]


def test_edits_batch_in_one_pull_request_and_a_finished_batch_does_not_come_back(rig, host):
    rig.seed_org(note("k-1"), note("k-2"), note("k-3"))
    first = rig.call("generalize", item_id="k-1", org_content="Another rule.")
    reviewed = tip(rig.org, EDITS)
    second = rig.call("deprecate", item_id="k-2")
    assert (first["via"], first["pr_url"], second["pr_url"]) == ("pr", *[host.requests[0]["url"]] * 2)
    assert git(rig.org, "rev-parse", f"{EDITS}^") == reviewed
    host.merge(EDITS, squash=True)
    items = remote_items(rig.org, "main")
    assert (items["k-1"]["content"], items["k-2"]["status"]) == ("Another rule.", "deprecated")

    rig.call("deprecate", item_id="k-3")
    host.close(EDITS)
    assert rig.call("verify_entry", item_id="k-1")["pr_url"] == host.requests[2]["url"]
    assert remote_items(rig.org, EDITS)["k-3"] == note("k-3")


def test_two_clones_that_edit_at_once_both_reach_the_batch(rig, host):
    rig.seed_org(note("k-1"))
    other, gate = rig.teammate(CAMBIUM_ORG_REPO=rig.world.clone(rig.org, "org-b")), rig.gate()
    rig.intercept("push", gate.shell)
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(rig.call, "endorse", item_id="k-1", note="slow")
        gate.wait()
        quick = other.call("endorse", item_id="k-1", note="quick")
        gate.open()
    assert slow.result()["pr_url"] == quick["pr_url"]
    assert [stamp["note"] for stamp in remote_items(rig.org, EDITS)["k-1"]["trust"]["endorsements"]] == [
        "",
        "quick",
        "slow",
    ]


def test_a_change_that_alters_nothing_moves_and_opens_nothing(rig, host):
    rig.seed_org(note("k-1"), note("k-2", status="deprecated"))
    assert "via" not in rig.call("deprecate", item_id="k-2")
    assert branches(rig.org) == ["main"]
    url = rig.call("deprecate", item_id="k-1")["pr_url"]
    approved = tip(rig.org, EDITS)
    rig.world.commit_to(rig.org, "main", {"README.md": "moved on"})
    assert rig.call("deprecate", item_id="k-1")["pr_url"] == url
    assert "via" not in rig.call("deprecate", item_id="k-2")
    rig.sync()
    host.close(EDITS)
    rig.call("deprecate", item_id="k-2")
    assert (tip(rig.org, EDITS), len(host.requests)) == (approved, 1)


def test_a_rebuild_in_a_shallow_clone_keeps_what_was_done_on_the_default_branch(rig, host, monkeypatch):
    rig.seed_org(note("k-1", why="old"), note("k-purged"))
    rig.call("revise", item_id="k-1", why="new")
    rig.call("verify_entry", item_id="k-1")
    rig.seed_org(note("k-1", why="old", tags=["by-hand"]))
    rig.sync(CAMBIUM_ORG_REPO=rig.world.clone(rig.org, "shallow", "--depth=1"))
    host.merge(EDITS)
    [item] = remote_items(rig.org, "main").values()
    assert (item["why"], item["tags"]) == ("new", ["by-hand"])


@pytest.mark.parametrize("reason", ["gh was not found", "gh auth login"])
def test_without_a_working_gh_the_branch_is_pushed_and_the_reply_says_what_to_do(rig, host, monkeypatch, reason):
    rig.seed_team(note("k-1"))
    gh = script(rig.programs / "gh", "echo 'Run gh auth login' >&2; exit 4")
    with monkeypatch.context() as patch:
        if "not found" in reason:
            gh.unlink()
            for program in ("git", "sh"):
                (rig.programs / program).symlink_to(shutil.which(program))
            patch.setenv("PATH", str(rig.programs))
        reply = promote(rig)
    assert (reply["status"], reply["pr_url"], list(remote_items(rig.org, FIRST))) == ("branch_pushed", None, ["k-1"])
    for part in ("no pull request exists yet", reason, f"gh pr create --base main --head {FIRST}"):
        assert part in reply["message"]
    host.install_gh()
    assert promote(rig)["pr_url"] == remote_items(rig.remote)["k-1"]["promotion"]["pr"] == host.requests[0]["url"]


def test_item_text_is_shown_as_typed_and_an_odd_id_makes_a_valid_branch(rig, host):
    text = "--web <details>\n# heading ![x](y) List<String> __init__\n```\nfixes #12 @everyone é"
    rig.seed_team(note("-x ../y", text, why=text, example="`" * 60_000))
    reply = promote(rig, "-x ../y", force=True)
    [request] = host.requests
    blocks = MarkdownIt().parse(request["body"])
    assert [block.content for block in blocks if block.type == "fence"][:2] == [f"{text}\n"] * 2
    assert len(request["body"]) < 65_536
    assert list(remote_items(rig.org, reply["branch"])) == ["-x ../y"]


def test_a_refused_or_damaged_branch_is_an_error_that_marks_nothing(rig, host):
    rig.seed_team(note("k-1"))
    hook = script(rig.org / "hooks" / "pre-receive", "echo 'read only' >&2; exit 1")
    with pytest.raises(CambiumError, match=r"refused the push.*read only"):
        promote(rig)
    hook.unlink()
    rig.world.commit_to(rig.org, FIRST, {"knowledge.json": "{"})
    with pytest.raises(CambiumError, match=f"branch {FIRST} is damaged"):
        promote(rig)
    assert (remote_items(rig.remote), host.requests) == ({"k-1": note("k-1")}, [])


def test_an_empty_org_repo_is_not_given_a_default_branch(rig, host):
    rig.seed_team(note("k-1"))
    git(rig.org, "update-ref", "-d", "refs/heads/main")
    with pytest.raises(CambiumError, match="default branch has a commit"):
        promote(rig)
    assert branches(rig.org) == []


def test_what_was_written_with_no_remote_goes_to_review_too(rig, host):
    rig.seed_team(note("k-1"))
    git(rig.org_clone, "remote", "remove", "origin")
    rig.open(CAMBIUM_ORG_PR=0).call("promote", item_id="k-1", to_scope="org")
    git(rig.org_clone, "remote", "add", "origin", rig.org)
    assert "Run `cambium sync`" in rig.call("stale_report")["warnings"][0]
    assert rig.cli("sync").returncode == 0
    assert list(remote_items(rig.org, EDITS)) == list(remote_items(rig.remote)) == ["k-1"]


def test_promoting_a_pending_item_again_keeps_the_proposed_wording(rig, host):
    rig.seed_team(note("k-1", "Keep src/db.py small."))
    promote(rig, org_content=RULE)
    assert remote_items(rig.remote)["k-1"]["promotion"]["org_content"] == RULE
    rig.call("revise", item_id="k-1", why="It is read often.")
    assert promote(rig)["item"]["why"] == "It is read often."
    proposed = remote_items(rig.org, FIRST)["k-1"]
    assert (proposed["content"], "history" in proposed) == (RULE, False)
    rig.call("revise", item_id="k-1", content="Keep src/db.py tiny.")
    host.merge(FIRST)
    rig.sync()
    edited = remote_items(rig.org, EDITS)["k-1"]
    assert (edited["content"], edited["example"], remote_items(rig.remote)) == (RULE, "Keep src/db.py tiny.", {})
