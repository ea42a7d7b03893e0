"""Following as the command line, the model and the earlier release meet it."""

import json
import runpy

from cambium.runtime.call import Call, no_progress
from cambium.runtime.session import Session
from tests.following.repos import DEPLOY, best, commit, result
from tests.releases.support import ROOT
from tests.support.world import git, remote_items


def test_init_proposes_the_file_and_the_command_line_cites_and_anchors(world, project):
    head = commit(project, {"docs/deploy.md": DEPLOY, "CHANGELOG.md": DEPLOY, "a,b.py": "pass\n"})
    proposed = json.loads(world.cli(project, "init", "--json").stdout)["following"]
    assert (proposed["status"], proposed["docs"], proposed["exclude"]) == ("written", ["*.md"], ["/CHANGELOG.md"])
    assert "2 sections of 1 page" in proposed["summary"]
    assert git(project, "status", "--porcelain") == "?? cambium.toml"
    world.cli(project / "docs", "capture", "Undo needs the warm containers.", "--file", "deploy.md", "--file", "a,b.py")
    shown = world.cli(project, "recall", "docs/deploy.md").stdout
    assert "files: docs/deploy.md; a,b.py" in shown
    assert f"docs/deploy.md:3 at {head[:12]}" in shown


def test_a_commit_embeds_only_the_sections_that_it_changed(hybrid, repo):
    session = Session(repo)
    hybrid.cleanup.callback(session.close)
    search = Call(session).space.search

    def embedded():
        search.follow()
        return search.engine.reindex(no_progress).embedded

    assert embedded() == 2
    commit(repo, {"docs/deploy.md": "\n\n" + DEPLOY.replace("Friday", "Thursday")})
    assert embedded() == 1
    git(repo, "mv", "docs/deploy.md", "docs/release.md")
    commit(repo, {})
    assert embedded() == 0


def test_the_earlier_release_keeps_attachments_and_anchors_and_serves_no_attachment(released, world, remote, shared):
    cambium = world.open(shared, CAMBIUM_SYNC_SECONDS=0)
    section = best(cambium, "shipit")["id"]
    cambium.call("revise", item_id=section, asks=["gremlins ate production"])
    commit(shared, {"pay.py": "def pay(): ...\n"})
    note = cambium.call("capture", content="Retries must reuse the key.", files=["pay.py"])["item"]["id"]
    cambium.call("promote", item_id=note, force=True)
    commit(shared, {"pay.py": "class Gateway: ...\n"})
    old = world.clone(remote, "old/billing")
    released.configure(old, CAMBIUM_SYNC_SECONDS=0)
    reply = released.call(old, "recall", query="gremlins ate production")
    assert {hit["id"] for hit in reply["results"] + reply["weak_matches"]} <= {section}
    assert released.call(old, "session_primer")["known_items"] == 1
    released.call(old, "revise", item_id=note, why="It charged twice.")
    assert "rewritten" in result(cambium, note)["may_be_stale"]
    released.call(old, "verify_entry", item_id=note)
    assert "may_be_stale" not in result(cambium, note)
    assert best(cambium, "gremlins")["id"] == section and len(remote_items(remote)) == 2


def test_the_demo_answers_from_this_repository(world, monkeypatch, capfd):
    monkeypatch.delenv("Q", raising=False)
    monkeypatch.setattr("sys.argv", ["demo.py", "repository"])
    runpy.run_path(str(ROOT / "examples/demo.py"), run_name="__main__")
    docs, history = capfd.readouterr().out.split("$ cambium recall")[1:]
    assert "docs/following.md:" in docs
    assert "commit 94e5b54c5317" in history
