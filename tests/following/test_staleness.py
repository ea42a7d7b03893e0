"""Results say when they may no longer hold, and following survives the loss of the worktree's cambium.toml."""

from cambium.following import terms
from tests.following.repos import DEPLOY, TOML, best, commit, hits, result, write
from tests.support.world import git, ids, local_items, write_local

FILLER = "".join(f"setting_{number} = {number}\n" for number in range(100, 300))


def marks(cambium, *item_ids):
    """What a recall of each id says is stale, whether it gives a result or a lead."""
    replies = (cambium.call("recall", query=item_id) for item_id in item_ids)
    return [(reply["results"] + reply["weak_matches"])[0].get("may_be_stale", "") for reply in replies]


def test_which_values_and_names_count_as_lost():
    before = b'LIMIT = 1_048_576\nregion: frankfurt\nmode = "eager"\ndef retry(maxTries): # the usual way\nv = 2.5\n'
    for text, lost in {
        "The limit is 1,048,576 bytes.": ["1,048,576"],
        "It is 1048576B.": ["1048576B"],
        "We run in Frankfurt, in eager mode.": ["Frankfurt", "eager"],
        "Pass maxTries to `retry`.": ["maxTries", "retry"],
        "Version 2.5 does it, and 2 or 5 do not.": ["2.5"],
        "Retry in the usual way, 7 times.": [],
    }.items():
        assert terms.lost(text, before, b"LIMIT = 10485760\nv = 2.55") == lost
        assert terms.lost(text, before, before.upper().replace(b"1_048_576", b"1048576")) == []


def test_a_note_is_stale_once_a_value_that_it_shares_has_left_its_file(world, project):
    commit(project, {"limits.py": f"{FILLER}PAYLOAD = 1048576\n"})
    cambium = world.open(project)

    def note(content):
        return cambium.call("capture", content=content, files=["limits.py"])["item"]["id"]

    valued, general = note("The payload limit is 1048576"), note("Limits need a restart, within 30 minutes.")
    assert set(local_items(project)[valued]["anchor"]["files"]["limits.py"]) == {"blob", "lines"}
    commit(project, {"limits.py": f"PAYLOAD = 1_048_576\n{FILLER}"})
    assert marks(cambium, valued, general) == ["", ""]

    write(project, {"limits.py": f"PAYLOAD = 5242880\n{FILLER}"})
    early = note("The payload limit went from 1048576 to 5242880")  # written before its work is committed
    commit(project, {})
    assert marks(cambium, valued, general, early) == ["limits.py no longer has 1048576, which this note names.", "", ""]
    git(project, "mv", "limits.py", "caps.py")
    commit(project, {"caps.py": f"PAYLOAD = 99\n{FILLER}"})
    assert marks(cambium, early) == ["caps.py (formerly limits.py) no longer has 5242880, which this note names."]
    write(project, {"caps.py": f"PAYLOAD = 5242880\n{FILLER}"})
    assert marks(cambium, early) == [""]
    cambium.call("verify_entry", item_id=valued)
    assert marks(cambium, valued) == [""]

    items = list(local_items(project).values())
    for item in items:  # anyone may edit the file
        item["anchor"]["files"] = {path: {"blob": "HEAD:x\n--", "lines": "z"} for path in item["files"]}
    write_local(project, items)
    assert len(marks(cambium, valued, general, early)) == 3


def test_a_commit_whose_change_no_longer_stands_is_marked_and_only_a_lead(world, repo, git_calls):
    body = "".join(f"step_{number}(now)\n" for number in range(8))
    commit(repo, {"limits.py": "LIMIT_KB = 100\n", "job.py": "", "old.py": f"{FILLER}cache.warm()\n"})

    def explained(files, why):
        return "c-" + commit(repo, files, f"Change it\n\n{why}")[:12]

    value = explained({"limits.py": f"{body}LIMIT_KB = 500\n"}, "The limit is now 500 KB, since scans are large.")
    lines = explained({"job.py": body}, "The job runs its steps in order.")
    moved = explained({"pool.py": FILLER}, "The pool has its settings in one place.")
    removal = explained({"old.py": FILLER}, "Warming the cache only slowed the start.")
    commit(repo, {"job.py": body.replace("(now)", "(\n    now,\n)"), "limits.py": f"{body}LIMIT_KB = 500\nX = 1\n"})
    git(repo, "mv", "pool.py", "sockets.py")
    commit(repo, {})
    cambium = world.open(repo)
    assert marks(cambium, value, lines, moved, removal) == ["", "", "", ""]

    commit(repo, {"limits.py": f"{body}LIMIT_KB = 900\n", "job.py": "other()\n", "old.py": "cache.warm()\n"})
    hits(cambium, "shipit")
    git_calls.clear()
    hits(cambium, "shipit")
    assert git_calls == []
    found = marks(cambium, value, lines, moved, removal)
    assert "500 has since left" in found[0] and "most of the lines" in found[1] and "put back" in found[3]
    assert found[2] == ""
    git_calls.clear()
    assert marks(cambium, value, lines, moved, removal) == found and git_calls == []
    reply = cambium.call("recall", query="limit KB scans are large")
    assert value in ids(reply["weak_matches"])


def test_a_secret_in_a_commit_message_is_masked(world, repo):
    key = "AKIA" + "QX7Z2M4N8P1R5T3V"
    commit(repo, {"a": "1"}, f"Use the uploader account\n\nThe uploader signs in with {key} from now on.")
    cambium = world.open(repo)
    content = best(cambium, "uploader account")["content"]
    assert "signs in with" in content and key not in content


def test_a_page_that_differs_in_the_worktree_is_marked(world, repo, git_calls):
    pages = {"a.md": "# A\n\nThe quokka sleeps.\n", "b.md": "# B\n\nPort is 7001 for the numbat.\n"}
    pages |= {
        "c.md": '# C\n\nThe wombat digs.\n\n--8<-- "c.txt"\n',
        "c.txt": "Deep.\n",
        "far/d.md": "# D\n\nA dingo.\n",
    }
    commit(repo, pages | {".gitattributes": "docs/* eol=crlf\n"})
    cambium = world.open(repo)
    found = [best(cambium, word)["id"] for word in ("quokka", "numbat", "wombat", "dingo", "shipit")]
    git_calls.clear()
    assert marks(cambium, *found) == [""] * 5 and git_calls == []

    git(repo, "sparse-checkout", "set", "docs")
    (repo / "docs/deploy.md").unlink()
    git(repo, "checkout", "docs/deploy.md")
    assert b"\r\n" in (repo / "docs/deploy.md").read_bytes() and not (repo / "far").exists()
    write(repo, {"a.md": None, "b.md": pages["b.md"].replace("7001", "7002"), "c.txt": "Shallow.\n"})
    assert marks(cambium, *found) == [
        "a.md is deleted in the worktree; this is the committed text.",
        "b.md has uncommitted changes; this is the committed text.",
        "c.txt has uncommitted changes; this is the committed text.",
        "",
        "",
    ]
    git(repo, "checkout", "--", ".")
    assert "may_be_stale" not in result(cambium, found[1])


def test_the_committed_file_applies_when_the_worktree_lacks_it_and_its_loss_is_a_warning(world, project):
    commit(project, {"docs/deploy.md": DEPLOY})
    cambium = world.open(project)

    def recalled():
        reply = cambium.call("recall", query="shipit")
        return bool(reply["results"] + reply["weak_matches"]), "cambium.toml is gone" in str(reply["warnings"])

    assert recalled() == (False, False)
    write(project, {"cambium.toml": TOML})
    assert recalled() == (True, False)
    git(project, "clean", "-fd")
    assert recalled() == (False, True)
    assert "cambium.toml is gone" in world.cli(project, "doctor").stdout
    write(project, {"cambium.toml": ""})
    assert recalled() == (False, False)
    commit(project, {"cambium.toml": TOML})
    write(project, {"cambium.toml": None})
    assert recalled() == (True, False)
    commit(project, {})  # its removal is meant
    assert recalled() == (False, False)
