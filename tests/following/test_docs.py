import shutil

import pytest

from cambium import CambiumError
from cambium.recall.similar import likely_duplicates
from cambium.runtime.call import Call
from cambium.runtime.session import Session
from tests.following.repos import DEPLOY, TOML, best, commit, hits, result, write
from tests.support.world import git, local_items

ROLLBACK = "shipit undo containers"


def places(cambium, query):
    return [(item["source"].get("path"), item["source"].get("line")) for item in hits(cambium, query)]


def test_a_section_is_served_as_team_knowledge_with_its_citation_and_is_stored_nowhere(world, repo):
    git(repo, "remote", "add", "upstream", "https://me:hunter2@github.com/acme/billing.git")
    head = commit(repo, {"docs/a b/ü.rst": "Title\n=====\n\nQuotas\n------\n\nEach tenant gets forty widgets.\n"})
    git(repo, "config", "protocol.https.allow", "never")  # the team branch must not be fetched from there
    cambium = world.open(repo, CAMBIUM_REMOTE="upstream")
    found = best(cambium, "tenant widgets")
    assert (found["scope"], found["kind"]) == ("team", "doc")
    assert found["content"] == "Title > Quotas\n\nEach tenant gets forty widgets."
    assert found["source"] == {
        "system": "docs",
        "ref": "docs/a b/ü.rst#Title > Quotas",
        "path": "docs/a b/ü.rst",
        "line": 4,
        "heading": "Title > Quotas",
        "commit": head,
        "url": f"https://github.com/acme/billing/blob/{head}/docs/a%20b/%C3%BC.rst?plain=1#L4",
    }
    cambium.close()
    assert local_items(repo) == {}
    assert git(repo, "status", "--porcelain") == ""


def test_the_next_recall_follows_head_wherever_it_goes(world, repo):
    cambium = world.open(repo)
    first = git(repo, "rev-parse", "HEAD")
    write(repo, {"docs/deploy.md": "Intro.\n\n" + DEPLOY.replace("ten", "twelve")})
    assert "ten minutes" in best(cambium, ROLLBACK)["content"]  # not committed yet
    commit(repo, {})
    assert "twelve minutes" in best(cambium, ROLLBACK)["content"]
    assert places(cambium, ROLLBACK) == [("docs/deploy.md", 5)]
    git(repo, "checkout", "--quiet", "--detach", first)
    assert places(cambium, ROLLBACK) == [("docs/deploy.md", 3)]
    git(repo, "checkout", "--quiet", "-b", "topic/tidy")
    commit(repo, {"docs/deploy.md": None})
    assert places(cambium, ROLLBACK) == []
    git(repo, "pack-refs", "--all")
    git(repo, "checkout", "--quiet", "main")
    assert places(cambium, ROLLBACK) == [("docs/deploy.md", 5)]
    git(repo, "checkout", "--quiet", "--orphan", "unborn")
    assert places(cambium, ROLLBACK) == []


def test_each_worktree_follows_its_own_head(world, repo):
    git(repo, "worktree", "add", "--quiet", "-b", "topic", world.folder / "topic")
    commit(world.folder / "topic", {"docs/deploy.md": DEPLOY.replace("ten", "twelve")})
    main, topic = world.open(repo), world.open(world.folder / "topic")
    for _ in range(2):
        assert "ten minutes" in best(main, ROLLBACK)["content"]
        assert "twelve minutes" in best(topic, ROLLBACK)["content"]
    assert hits(main, "twelve") == []


def test_a_new_worktree_starts_from_the_main_ones_cache_and_a_removed_one_leaves_none(world, repo, monkeypatch):
    best(world.open(repo), ROLLBACK)
    monkeypatch.setattr("cambium.parsers.pages.read_page", None)
    for name in ("first", "second"):
        git(repo, "worktree", "add", "--quiet", "--detach", world.folder / name)
        with world.open(world.folder / name) as cambium:
            assert places(cambium, ROLLBACK) == [("docs/deploy.md", 3)]
        git(repo, "worktree", "remove", world.folder / name)
    assert len(list(repo.glob(".cambium/index/followed-docs-*"))) == 2


def test_a_bare_clone_follows_its_committed_file(world, repo):
    git(world.folder, "clone", "--quiet", "--bare", repo, "replica.git")
    assert places(world.open(world.folder / "replica.git"), ROLLBACK) == [("docs/deploy.md", 3)]


def test_an_unchanged_head_runs_no_git_and_a_new_process_parses_nothing(world, repo, git_calls, monkeypatch):
    with world.open(repo, CAMBIUM_SYNC_SECONDS=3600) as cambium:
        note = cambium.call("capture", content="Thaw by hand.", files=["docs/deploy.md"])["item"]["id"]
        result(cambium, note)
    monkeypatch.setattr("cambium.parsers.pages.read_page", None)
    cambium = world.open(repo, CAMBIUM_SYNC_SECONDS=3600)
    git_calls.clear()
    assert places(cambium, ROLLBACK) == [("docs/deploy.md", 3)]
    assert result(cambium, note)["files"] == ["docs/deploy.md"]
    assert not {"ls-tree", "rev-list", "cat-file", "diff-tree", "log"} & set(git_calls)
    git_calls.clear()
    best(cambium, ROLLBACK)
    assert git_calls == []


def test_the_cache_can_be_deleted_or_damaged(world, repo):
    with world.open(repo) as cambium:
        before = best(cambium, ROLLBACK)
        shutil.rmtree(repo / ".cambium" / "index")
        assert best(cambium, ROLLBACK) == before
        commit(repo, {"more.md": "# More\n\nOf the same.\n"})
        assert best(cambium, ROLLBACK)["id"] == before["id"]
    for file in (repo / ".cambium" / "index").rglob("*"):
        if file.is_file():
            file.write_bytes(file.read_bytes()[:40])
    assert best(world.open(repo), ROLLBACK)["id"] == before["id"]


def test_only_pages_are_read_and_one_that_cannot_be_is_named(world, repo):
    (repo / "link.md").symlink_to("docs/deploy.md")
    zebra = "# Zebra\n\nThe zebra crossing is painted yearly.\n"
    files = {"CHANGELOG.md": zebra, "docs/z.png": zebra, "docs/z.txt": zebra, "NOTES": zebra, "docs/x.md": b"a\0b"}
    odd = 'docs/-new\nline "q".md'
    commit(repo, files | {odd: zebra.replace("yearly", "daily"), "docs/todo.md": "# Later\n\nTODO\n"})
    git(repo, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},docs/module.md")
    git(repo, "commit", "--quiet", "--message", "Add a submodule")
    write(repo, {"cambium.toml": TOML.replace('"*.md"', '"*.md", "docs/", "NOTES", "guide/*.md"')})
    cambium = world.open(repo)
    assert sorted(places(cambium, "zebra")) == [("NOTES", 1), (odd, 1)]
    assert places(cambium, ROLLBACK) == [("docs/deploy.md", 3)]
    assert any("docs/x.md has a null character" in line for line in cambium.call("recall", query="zebra")["warnings"])
    status = cambium.call("status")
    assert [status["following"][name] for name in ("pages", "sections", "left_out")] == [4, 4, 2]
    assert any("'guide/*.md'" in line for line in status["warnings"])


def test_folders_and_headings_are_searched_and_retired_decisions_are_not(world, repo):
    commit(
        repo,
        {
            "s/payments/README.md": "## Port\n\nListens on 8081.\n",
            "s/search/README.md": "## Port\n\nListens on 9200.\n",
            "adr/1.md": "# Uploads\n\n- Status: superseded by 2\n\n## Decision\n\nUploads go to the local disk.\n",
        },
    )
    cambium = world.open(repo)
    assert "8081" in best(cambium, "which port does payments listen on?")["content"]
    assert "9200" in best(cambium, "which port does search listen on?")["content"]
    assert places(cambium, "freeze") == [("docs/deploy.md", 7)]
    assert places(cambium, "uploads disk") == []


def test_filters_apply_to_sections(world, repo):
    commit(repo, {"ops/deploy.md": "---\ntags: [oncall]\n---\n" + DEPLOY}, "Copy", "--date", "2020-01-01T00:00:00Z")
    cambium = world.open(repo)

    def paths(**only):
        return sorted(item["source"]["path"] for item in hits(cambium, ROLLBACK, **only))

    assert paths(path="ops") == paths(path="./ops/deploy.md") == paths(tags="oncall") == ["ops/deploy.md"]
    assert paths(path="op") == paths(scope="local") == paths(since="2999-01-01") == []
    assert "docs/deploy.md" in paths(scope="team", kind="doc", since="2021-01-01")


def test_a_section_cannot_be_changed_here_and_is_not_among_the_stored_items(world, repo):
    cambium = world.open(repo)
    section = best(cambium, ROLLBACK)["id"]
    for tool, arguments in [
        ("revise", {"item_id": section, "content": "Other"}),
        ("revise", {"item_id": section, "files": ["docs"]}),
        ("deprecate", {"item_id": section}),
        ("endorse", {"item_id": section}),
        ("verify_entry", {"item_id": section}),
        ("generalize", {"item_id": section, "org_content": "Always undo a release while it is warm."}),
        ("capture", {"content": "Other", "supersedes": section}),
    ]:
        with pytest.raises(CambiumError, match=r"Edit docs/deploy\.md at line 3"):
            cambium.call(tool, **arguments)
    assert cambium.call("promote", item_id=section, force=True)["status"] == "not_eligible"
    assert local_items(repo) == {}
    assert cambium.call("stale_report")["entries"] == cambium.call("review_promotions")["needs_asks"] == []
    assert "shipit" not in cambium.call("export_markdown", scope="all")["markdown"]
    assert cambium.call("status")["scopes"]["team"]["total"] == 0
    commit(repo, {"docs/again.md": DEPLOY})
    session = Session(repo)
    world.cleanup.callback(session.close)
    assert likely_duplicates(Call(session), 5) == []
