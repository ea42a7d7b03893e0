"""A section's id, and what is attached to it."""

import json
import shutil

import pytest

from cambium import CambiumError
from cambium.following import generated, places
from cambium.parsers.pages import read_page
from cambium.runtime.session import Session
from tests.following.repos import DEPLOY, TOML, best, commit, hits
from tests.support.world import git, local_items, remote_items

ROLLBACK, FREEZE = "shipit undo", "friday noon"
ASK = "gremlins ate production, how do I go back?"
LONG = "The quick brown fox jumps over the lazy dog every single morning."
OTHER = "Pack my box with five dozen liquor jugs before the evening train."


def section_ids(cambium):
    return [best(cambium, query)["id"] for query in (ROLLBACK, FREEZE)]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ({"a": f"# A\n{LONG}"}, {"a": f"# A\n{OTHER}"}, []),
        ({"a": f"# A\n{LONG}"}, {"a": f"# B\n{OTHER}"}, []),
        ({"a": f"# A\n{LONG}"}, {"a": f"# B\n{LONG} Twice."}, [("a A", "a B")]),
        ({"a": "# A\nYes."}, {"a": "# B\nYes."}, [("a A", "a B")]),
        ({"a": "# A\nYes."}, {"b": "# B\nYes."}, []),
        ({"a": f"# T\n## A\n{LONG}"}, {"a": f"# U\n## A\n{OTHER}"}, [("a T A", "a U A")]),
        ({"a": f"# A\n{LONG}\n# B\n{OTHER}"}, {"a": f"# A\n{LONG}", "b": f"# C\n{OTHER}"}, [("a B", "b C")]),
        ({"a": f"# A\n{LONG}\n# B\nOld."}, {"b": f"# A\n{LONG}\n# B\nNew."}, [("a A", "b A"), ("a B", "b B")]),
        ({"x/a": f"# A\n{LONG}"}, {"y/a": f"# A\n{OTHER}"}, [("x/a A", "y/a A")]),
        ({"a": f"# A\n{LONG}"}, {"a": f"# A\n{OTHER}\n# A\n{LONG}"}, [("a A", "a A")]),
    ],
)
def test_which_sections_are_the_same(before, after, expected):
    old, new = (
        [one for path, text in files.items() for one in places.placed(path, read_page(path, text.encode()).sections)]
        for files in (before, after)
    )
    names = {one.place: " ".join((one.path, *one.section.headings)) for one in old + new}
    assert sorted((names[source], names[target]) for source, target in places.moves(old, new)) == expected


def test_ids_last_through_edits_and_renames_and_a_fresh_clone_finds_the_same(world, repo):
    cambium = world.open(repo)
    original = section_ids(cambium)
    text = DEPLOY.replace("## Rollback", "## Going back").replace("ten", "twelve")
    for files in [
        {"docs/deploy.md": text},
        {"docs/deploy.md": None, "ops/release.md": text.replace("# Deploying", "# Releasing")},
        {
            "ops/release.md": text.partition("## Freeze")[0],
            "ops/freeze.md": "# Freeze" + text.partition("## Freeze")[2],
        },
    ]:
        commit(repo, files)
        assert section_ids(cambium) == original
    commit(repo, {"docs/deploy.md": "# Deploying\n\n## Rollback\n\nAsk the walrus.\n"})
    newcomer = best(cambium, "walrus")["id"]
    assert newcomer not in original
    git(repo, "checkout", "--quiet", "HEAD~4")
    assert section_ids(cambium) == original
    git(repo, "checkout", "--quiet", "main")
    for reader in (cambium, world.open(world.clone(repo, "fresh"))):
        assert [*section_ids(reader), best(reader, "walrus")["id"]] == [*original, newcomer]


def test_ids_last_through_a_merge_a_cherry_pick_and_new_patterns(world, repo):
    commit(repo, {"cambium.toml": '[sources]\ndocs = ["docs/"]\n'})
    cambium = world.open(repo)
    original = section_ids(cambium)
    git(repo, "checkout", "--quiet", "-b", "topic")
    renamed = commit(repo, {"docs/deploy.md": DEPLOY.replace("## Rollback", "## Going back")})
    git(repo, "checkout", "--quiet", "main")
    commit(repo, {"other.txt": "Unrelated"})
    git(repo, "cherry-pick", renamed)
    git(repo, "merge", "--quiet", "--no-edit", "topic")
    assert section_ids(cambium) == original
    git(repo, "mv", "docs", "handbook")
    commit(repo, {"cambium.toml": '[sources]\ndocs = ["handbook/"]\n'})
    assert section_ids(cambium) == original


def test_feedback_reaches_teammates_and_shallow_clones_and_outlasts_renames(world, remote, shared, git_calls):
    cambium = world.open(shared)
    section = best(cambium, ROLLBACK)["id"]
    assert cambium.call("feedback", query=ASK, item_id=section)["ask_added"]
    cambium.call("revise", item_id=section, tags="oncall")
    (stub,) = remote_items(remote).values()
    assert (stub["status"], stub["asks"], stub["tags"]) == ("attached", [ASK], ["oncall"])
    assert "shipit" not in json.dumps(stub)
    early = world.clone(remote, "early", "--depth=1")
    ci = world.open(early, CAMBIUM_SYNC_SECONDS=0)
    assert best(ci, "gremlins")["id"] == section

    commit(shared, {"docs/deploy.md": None, "ops/release.md": DEPLOY.replace("Rollback", "Going back")})
    git(shared, "push", "--quiet")
    shutil.rmtree(shared / ".cambium" / "index")
    git(early, "fetch", "--quiet", "--depth=1")
    git(early, "reset", "--quiet", "--hard", "origin/main")
    for reader in (cambium, ci):
        found = best(reader, "gremlins", tags="oncall")
        assert (found["id"], found["source"]["path"]) == (section, "ops/release.md")

    # It knows the section by another id, and adds to the same attachment.
    late = world.open(world.clone(remote, "late", "--depth=1"), CAMBIUM_SYNC_SECONDS=0)
    other_id = best(late, "gremlins")["id"]
    late.call("revise", item_id=other_id, asks=[ASK, "trolls again"])
    assert len(remote_items(remote)) == 1
    reader = world.open(shared, CAMBIUM_SYNC_SECONDS=0)
    assert best(reader, "trolls")["id"] == reader.call("get_item", item_id=other_id)["item"]["id"] == section
    assert reader.call("revise", item_id=section, asks=[], tags="")["item"].get("asks", []) == []
    assert remote_items(remote) == {}


def test_asks_stay_local_while_the_team_branch_refuses_and_promote_shares_them(world, remote, shared):
    hook = remote / "hooks" / "pre-receive"
    hook.write_text("#!/bin/sh\nexit 1\n", encoding="utf-8")
    hook.chmod(0o755)
    cambium = world.open(shared)
    section = best(cambium, ROLLBACK)["id"]
    reply = cambium.call("feedback", query=ASK, item_id=section)
    assert reply["ask_added"] and not reply["shared"] and "hook declined" in reply["message"]
    assert best(cambium, "gremlins")["id"] == section
    assert cambium.call("status")["scopes"]["local"]["total"] == 0
    with pytest.raises(CambiumError, match="declined"):
        cambium.call("promote", item_id=section)
    hook.unlink()
    assert cambium.call("promote", item_id=section)["status"] == "promoted"
    assert [stub["asks"] for stub in remote_items(remote).values()] == [[ASK]]
    assert local_items(shared) == {}
    secret = cambium.call("revise", item_id=section, asks=["why does AKIAIOSFODNN7EXAMPLQ fail"])
    assert secret["status"] == "not_eligible"
    cambium.call("deprecate", item_id=next(iter(remote_items(remote))))
    assert hits(cambium, "gremlins") == []
    assert cambium.call("revise", item_id=section, asks=["trolls"])["item"]["asks"] == ["trolls"]


def test_generated_asks_count_only_for_the_text_that_was_read(world, repo):
    cambium = world.open(repo)
    section = best(cambium, ROLLBACK)["id"]
    note = cambium.call("capture", content="The queue drains at midnight.")["item"]["id"]
    session = Session(repo)
    world.cleanup.callback(session.close)
    space = session.state().space
    found = {
        item_id: generated.Generated(generated.text_hash(space.catalog().get(item_id).item), [ask], "a model")
        for item_id, ask in ((section, "gremlins"), (note, "trolls"))
    }
    late = {best(cambium, FREEZE)["id"]: generated.Generated("an earlier text", ["ogres"], "a model")}
    assert generated.save(space, found | late, pytest.fail, share=False) == [section, note]
    assert [best(cambium, query)["id"] for query in ("gremlins", "trolls")] == [section, note]
    assert not best(cambium, "gremlins").get("asks")
    commit(repo, {"docs/deploy.md": DEPLOY.replace("ten", "twelve")})
    cambium.call("revise", item_id=note, content="The queue drains at noon.")
    assert hits(cambium, "gremlins trolls ogres") == []


def test_text_that_was_imported_is_served_once_and_stays_current(world, project):
    commit(project, {"docs/deploy.md": DEPLOY, "docs/old.md": f"# Fox\n\n{LONG}\n"})
    (world.folder / "copy.md").write_text(DEPLOY.replace("Deploying", "Shipping"), encoding="utf-8")
    cambium = world.open(project)
    cambium.call("import_memory", source="markdown", path=str(project / "docs"))
    rollback, freeze = section_ids(cambium)
    cambium.call("revise", item_id=rollback, asks=[ASK])
    cambium.call("revise", item_id=freeze, content="Friday noon is only a habit.")
    cambium.call("import_memory", source="markdown", path=str(world.folder / "copy.md"))
    commit(project, {"cambium.toml": TOML, "docs/old.md": None})

    def systems(query):
        return sorted(item["source"]["system"] for item in hits(cambium, query))

    assert systems(ROLLBACK) == systems("gremlins") == ["docs"]
    assert systems(FREEZE) == ["docs", "markdown"]  # reworded, so it is a note of its own
    assert systems("lazy dog") == ["markdown"]  # its only home now
    assert cambium.call("get_item", item_id=rollback)["item"]["status"] == "active"
    commit(project, {"docs/deploy.md": None, "ops.md": DEPLOY.replace("containers", "pods")})
    assert [item["source"]["path"] for item in hits(cambium, "gremlins")] == ["ops.md"]
    assert rollback not in [item["id"] for item in hits(cambium, ROLLBACK)]
    commit(project, {"cambium.toml": None})
    assert best(cambium, "gremlins")["id"] == rollback


@pytest.mark.parametrize("released", ["6974507"], indirect=True)
@pytest.mark.parametrize(("later", "keeps"), [(OTHER, False), (LONG.replace("morning", "day"), True)])
def test_the_asks_of_an_earlier_release_belong_to_their_text_too(released, world, shared, later, keeps):
    commit(shared, {"docs/faq.md": f"## Known issue\n\n{LONG}\n"})
    released.call(shared, "feedback", query=ASK, item_id=f"d-{places.place('docs/faq.md', ('Known issue',))}")
    commit(shared, {"docs/faq.md": "Nothing is known."})
    commit(shared, {"docs/faq.md": f"## Known issue\n\n{later}\n"})
    assert bool(hits(world.open(shared), "gremlins")) == keeps


def test_asks_belong_to_the_text_that_they_were_given_for(world, shared):
    def known_issue(text):
        commit(shared, {"docs/faq.md": f"# FAQ\n\nRead on.\n\n## Known issue\n\n{text}\n" if text else "# FAQ\n"})
        git(shared, "push", "--quiet")

    known_issue(LONG)
    cambium = world.open(shared)
    cambium.call("feedback", query=ASK, item_id=best(cambium, "lazy dog")["id"])
    known_issue(LONG.replace("morning", "day, and twice on Sundays"))
    assert "Sundays" in best(cambium, "gremlins")["content"]
    known_issue("")
    known_issue(OTHER)
    assert hits(cambium, "gremlins") == []
    assert cambium.call("feedback", query="trolls", item_id=best(cambium, "liquor jugs")["id"])["shared"]
    assert best(cambium, "trolls")["asks"] == ["trolls"]
