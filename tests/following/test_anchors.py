import pytest

from cambium import CambiumError
from tests.following.repos import commit, hits, result, write
from tests.support.world import git, ids, local_items, write_local

CHARGE = "src/billing/charge.py"


def code(word, lines=60):
    return "".join(f"def {word}_{number}(): return {number}\n" for number in range(lines))


@pytest.fixture
def source(project):
    commit(project, {CHARGE: code("charge"), "src/billing/tax.py": code("tax"), "Makefile": code("make")})
    return project


def note(cambium, *files, content="Retries must reuse the key."):
    return cambium.call("capture", content=content, files=list(files))["item"]["id"]


def stale(cambium):
    return {entry["id"]: entry.get("may_be_stale") for entry in cambium.call("stale_report")["entries"]}


def test_paths_are_stored_from_the_top_however_they_are_given(world, source, monkeypatch):
    cambium = world.open(source)
    monkeypatch.chdir(source / "src")
    forms = [
        CHARGE,
        f"./{CHARGE}",
        str(source / CHARGE),
        "billing/charge.py",
        f"{CHARGE}:12",
        CHARGE.replace("/", "\\"),
    ]
    reply = cambium.call("capture", content="One.", files=[*forms, "../Makefile", "src/billing/", " "])
    assert (reply["item"]["files"], reply["warnings"]) == ([CHARGE, "Makefile", "src/billing"], [])
    for files, cause in [
        (["../../elsewhere.py"], "outside the repository"),
        ([str(world.folder / "home" / ".gitconfig")], "outside the repository"),
        ([str(source)], "whole repository"),
        ([f"file{number}" for number in range(21)], "limit is 20"),
        (["a\0b"], "not a path"),
    ]:
        with pytest.raises(CambiumError, match=cause):
            cambium.call("capture", content="Two.", files=files)
    write(source, {".gitignore": ".env\n", ".env": "PASSWORD=swordfish\n"})
    reply = cambium.call("capture", content="Three.", files=[".env", "typo.py"])
    assert local_items(source)[reply["item"]["id"]]["anchor"]["files"] == {".env": {}, "typo.py": {}}
    assert len(reply["warnings"]) == 2 and stale(cambium) == {}


def test_a_path_filters_and_finds_notes_through_renames(world, source):
    cambium = world.open(source)
    on_file, on_folder = note(cambium, CHARGE), note(cambium, "src/billing", content="Retries are slow.")
    other = note(cambium, "Makefile", content="Retries of make are free.")

    def under(path):
        return set(ids(hits(cambium, "retries", path=path)))

    def named(query, **only):
        return [hit["id"] for hit in cambium.call("recall", query=query, **only)["results"] if hit["relevance"] == 1]

    assert under(CHARGE) == under("src") == {on_file, on_folder}
    assert (under("src/billing/tax.py"), under("src/bill"), len(under("."))) == ({on_folder}, set(), 3)
    assert named(CHARGE) == named(str(source / CHARGE)) == named("charge.py") == [on_file, on_folder]
    assert (named("Makefile"), named("src"), named(CHARGE, scope="team")) == ([other], [], [])

    git(source, "mv", "src/billing", "payments")
    commit(source, {})
    git(source, "mv", "payments/charge.py", "payments/pay.py")
    commit(source, {"payments/pay.py": code("charge", 50)})
    assert under("payments") == under("payments/pay.py") == {on_file, on_folder}
    assert named("payments/pay.py") == [on_file, on_folder]
    assert [result(cambium, item_id)["files"] for item_id in (on_file, on_folder)] == [
        ["payments/pay.py"],
        ["payments"],
    ]
    assert stale(cambium) == {}
    cambium.call("revise", item_id=other, files=["payments/tax.py"])
    assert other in under("payments")
    cambium.call("revise", item_id=other, files=[])
    assert "files" not in result(cambium, other)
    cambium.call("undo", item_id=other)
    assert result(cambium, other)["files"] == ["payments/tax.py"]
    bare = note(cambium, content="Retries cost nothing.")
    cambium.call("revise", item_id=bare, files="Makefile")
    cambium.call("undo", item_id=bare)
    assert "files" not in result(cambium, bare)
    cambium.call("merge", item_id=other, into=bare)
    assert result(cambium, bare)["files"] == ["payments/tax.py"]


def test_a_note_is_stale_from_a_rewrite_or_a_deletion_until_it_is_verified(world, source):
    cambium = world.open(source)
    item_id = note(cambium, CHARGE)
    reformatted = "".join(f"    {line}\r\n" for line in code("charge", 48).splitlines())
    commit(source, {CHARGE: reformatted + code("more", 300)})
    assert "may_be_stale" not in result(cambium, item_id)
    commit(source, {CHARGE: code("charge", 10) + code("other")})
    assert result(cambium, item_id)["may_be_stale"] == f"{CHARGE} was largely rewritten."
    cambium.call("promote", item_id=item_id, force=True)  # it stamps the item, but checks nothing
    assert "rewritten" in cambium.call("stale_report", older_than_days=30)["entries"][0]["may_be_stale"]
    cambium.call("verify_entry", item_id=item_id)
    assert "may_be_stale" not in result(cambium, item_id)

    local = note(cambium, CHARGE, content="Another.")
    git(source, "mv", CHARGE, "pay.py")
    commit(source, {})
    assert result(cambium, local)["files"] == ["pay.py"]
    removal = commit(source, {"pay.py": None})
    reason = f"pay.py (formerly {CHARGE}) was deleted in {removal[:12]}."
    assert stale(cambium) == {item_id: reason, local: reason}
    git(source, "checkout", "--quiet", "HEAD~2")
    assert stale(cambium) == {item_id: None}
    git(source, "checkout", "--quiet", "main")
    cambium.call("verify_entry", item_id=local)
    assert stale(cambium) == {item_id: reason}


def test_a_note_written_before_its_work_is_committed_is_not_stale(world, source):
    cambium = world.open(source)
    write(source, {CHARGE: code("new"), "fresh.py": code("fresh")})
    item_id = note(cambium, CHARGE, "fresh.py")
    commit_only = {"other.txt": "x"}
    world.commit_to(source, "main", commit_only)
    assert stale(cambium) == {}
    commit(source, commit_only)
    assert stale(cambium) == {}
    commit(source, {"fresh.py": None})
    assert "fresh.py was deleted" in stale(cambium)[item_id]


def test_a_shallow_clone_tells_a_rename_from_a_deletion_and_a_rewrite(world, source):
    cambium = world.open(source)
    notes = [note(cambium, path, content=f"About {path}") for path in (CHARGE, "src/billing/tax.py", "Makefile")]
    commit(source, {CHARGE: None, "pay.py": code("charge"), "src/billing/tax.py": None, "Makefile": code("other")})
    shallow = world.clone(source, "shallow", "--depth=1")
    write_local(shallow, list(local_items(source).values()))
    cambium = world.open(shallow)
    assert result(cambium, notes[0])["files"] == ["pay.py"]
    assert stale(cambium) == {
        notes[1]: "src/billing/tax.py was deleted, or is not on this branch.",
        notes[2]: "Makefile was largely rewritten.",
    }


def test_hand_written_files_and_other_projects_notes_do_no_harm(world, source):
    org = world.remote("org")
    foreign = {"id": "k-org", "content": "Theirs", "project": "shop", "files": ["Makefile"]}
    world.commit_to(org, "main", {"knowledge.json": f'{{"items": [{foreign}]}}'.replace("'", '"')})
    odd = [3, {"a": 1}, [None, "", "../x", "a\0", ":(top)x"], "Makefile"]
    write_local(
        source, [{"id": f"k-{n}", "content": f"Mine {n}", "files": files, "anchor": n} for n, files in enumerate(odd)]
    )
    commit(source, {"Makefile": None})
    cambium = world.open(source, CAMBIUM_ORG_REPO=world.clone(org), CAMBIUM_SYNC_SECONDS=0)
    assert {item_id for item_id, reason in stale(cambium).items() if reason} == {"k-3"}
    assert len(hits(cambium, "mine")) == 4
    assert ids(cambium.call("recall", query="Makefile")["results"])[:1] == ["k-3"]
