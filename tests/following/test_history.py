import pytest

from cambium.following.history import explanation
from cambium.following.repository import Commit
from tests.following.repos import DEPLOY, best, commit, hits, result
from tests.support.world import git

WHY = "The gateway drops idle sockets after ninety seconds."


@pytest.mark.parametrize(
    ("body", "kept"),
    [
        ("", None),
        ("Fixes #12", None),
        ("Closes PAY-12, #13.\n\nSee https://example.com/a/long/path/of/words", None),
        ("Signed-off-by: A B <a@example.com>\nCo-authored-by: C D E <c@example.com>\nChange-Id: I12ab", None),
        ("This reverts commit 0123456789abcdef.", None),
        ("(cherry picked from commit 0123456789abcdef)", None),
        ("* fix the typo\n\n* wip\n\n* address review comments", None),
        ("Ping the pool", None),
        (f"{WHY}\n\nReviewed-by: A B <a@example.com>\nX-Ticket: the big one\n  and more", WHY),
        (f"{WHY}\r\nSigned-off-by: A B <a@example.com>\r\n", WHY),
        (f"{WHY}\n\n🤖 Generated with [A Tool](https://example.com)\n\nCo-Authored-By: A <a@example.com>", WHY),
        (f"Reason: {WHY}", f"Reason: {WHY}"),
        (f"* {WHY}", f"* {WHY}"),
        (f"This reverts commit 0123456789abcdef.\n\n{WHY}", WHY),
        ("网关会在九十秒后断开空闲连接", "网关会在九十秒后断开空闲连接"),
    ],
)
def test_what_a_message_explains(body, kept):
    found = explanation(Commit("0" * 40, "Ada Abbot", "ada@bot.example", "", f"Ping the pool\n\n{body}\n"))
    assert found == (f"Ping the pool\n\n{kept}" if kept else "")


def test_commits_that_explain_are_found_with_their_date_and_files(world, repo):
    commit(repo, {"a": "1"}, "Bump sockets\n\nBumps sockets from one to two.", "--author", "dependabot[bot] <b@x.io>")
    commit(repo, {"a": "2"}, "Tidy the sockets")
    git(repo, "checkout", "--quiet", "-b", "topic")
    why = commit(repo, {"src/pool.py": "ping"}, f"Ping the pool\n\n{WHY}", "--date", "2024-03-01T10:00:00+01:00")
    git(repo, "checkout", "--quiet", "main")
    cambium = world.open(repo)
    assert hits(cambium, "sockets") == []
    git(repo, "merge", "--quiet", "--no-ff", "topic", "--message", "Merge\n\nBrings in the work on sockets.")
    (found,) = hits(cambium, "sockets")
    assert (found["kind"], found["scope"], found["content"]) == ("commit", "team", f"Ping the pool\n\n{WHY}")
    cited = {name: found["source"][name] for name in ("commit", "date", "files")}
    assert cited == {"commit": why, "date": "2024-03-01T10:00:00+01:00", "files": ["src/pool.py"]}
    assert hits(cambium, "sockets", path="src") == [found] == hits(cambium, why[:7])
    assert hits(cambium, "sockets", path="docs") == hits(cambium, "sockets", since="2025-01-01") == []

    git(repo, "revert", "--no-edit", why)
    reverted = result(cambium, found["id"])
    assert reverted["source"]["reverted_by"] == git(repo, "rev-parse", "HEAD")
    assert "reverted" in reverted["may_be_stale"] and reverted["tags"] == ["reverted"]
    git(repo, "revert", "--no-edit", "HEAD")
    assert "may_be_stale" not in result(cambium, found["id"])

    commit(repo, {f"gen/{number:02}": "x" for number in range(13)}, "Generate\n\nThe walrus needs all of these.")
    wide = best(cambium, "walrus", path="gen/12")["source"]
    assert (len(wide["files"]), wide["more_files"]) == (10, 3)

    bounded = world.open(repo, CAMBIUM_HISTORY_COMMITS=2)
    assert hits(bounded, "sockets") == []
    assert bounded.call("status")["following"]["older_commits"]


def test_history_does_not_crowd_out_docs_and_notes(world, repo):
    cambium = world.open(repo)
    cambium.call("capture", content="A rollback does not undo migrations.")
    query = "rollback shipit undo"
    before = [item["id"] for item in hits(cambium, query)]
    threshold = cambium.call("recall", query=query, explain=True)["threshold"]
    for number in range(12):
        world.commit_to(repo, "main", {}, f"Rollback {number}\n\nRollback with shipit undo, since the rollback failed.")
    reply = cambium.call("recall", query=query, explain=True)
    assert reply["threshold"] == pytest.approx(threshold, abs=0.02)
    shown = [hit["id"] for hit in reply["results"] + reply["weak_matches"]]
    assert len(before) == 2 and set(before) < set(shown) and len(shown) == 4
    assert len(hits(cambium, query, kind="commit", limit=5)) == 5


def test_a_shallow_clone_says_so_and_a_partial_one_fetches_nothing(world, repo):
    commit(repo, {"docs/deploy.md": DEPLOY.replace("Rollback", "Back")}, f"Ping the pool\n\n{WHY}")
    commit(repo, {"docs/deploy.md": DEPLOY}, "Name it as before\n\nNobody found the walrus under its new name.")
    git(repo, "config", "uploadpack.allowFilter", "true")
    shallow = world.clone(repo, "shallow", "--depth=1")
    cambium = world.open(shallow)
    assert any("shallow" in line for line in cambium.call("recall", query="sockets")["warnings"])
    assert best(cambium, "walrus")["source"]["files"] == []  # not every file of the project
    git(shallow, "fetch", "--quiet", "--unshallow")
    assert hits(cambium, "sockets") and "shallow" not in str(cambium.call("recall", query="sockets")["warnings"])

    for name, options in {"blobless": ["--filter=blob:none", "--sparse"], "treeless": ["--filter=tree:0"]}.items():
        partial = world.clone(repo, name, *options)
        packs = sorted((partial / ".git" / "objects" / "pack").iterdir())
        cambium = world.open(partial)
        assert hits(cambium, "sockets")
        reply = cambium.call("recall", query="shipit")
        assert any("docs/deploy.md is not in this partial" in line for line in reply["warnings"]) == (
            name == "blobless"
        )
        assert bool(hits(cambium, "shipit")) == (name == "treeless")
        assert sorted((partial / ".git" / "objects" / "pack").iterdir()) == packs
        git(partial, "sparse-checkout", "disable")
        assert hits(cambium, "shipit")
