"""Followed docs and commits, and the files of a note."""

from tests.following.repos import DEPLOY, TOML, commit
from tests.servers.ui.support import note, visit, visitor_to
from tests.support.world import git, local_items, write_local

WHY = "Pin the gateway\n\nVersion nine of the gateway drops the idempotency header, which made us refund people twice."


def test_a_section_and_a_commit_are_cited_and_offer_only_what_can_work(world, project):
    head = commit(project, {"cambium.toml": TOML, "docs/deploy.md": DEPLOY}, WHY)
    git(project, "remote", "add", "forge", "https://github.com/acme/billing.git")
    git(project, "config", "protocol.https.allow", "never")  # it is named only for its links
    visitor = visitor_to(world, project, CAMBIUM_REMOTE="forge")
    assert "It follows 2 sections of 1 page" in visitor.get().text

    for query, cited in (
        ("shipit undo containers", f"docs/deploy.md:3 at {head[:12]}"),
        ("idempotency header", f"commit {head[:12]}"),
    ):
        found = visitor.get("search", q=query)
        page = visitor.get("item", id=found.item_ids[0])
        for shown in (found, page):
            assert cited in shown.text and "Open on github.com" in shown.text
            assert head in shown.link("https://github.com/acme/billing/")
        assert page.actions == ["revise"]
        assert "content" not in page.form("revise").fields

    edited = visitor.send(page.form("revise"), asks="double refunds")
    assert "“double refunds”" in edited.text and "works in this clone, but stays here" in edited.text
    assert edited.actions == ["revise"]  # the remote does not have the commit, so its asks cannot be shared
    assert visitor.get("items", status="deprecated").item_ids == []


def test_only_a_web_address_in_a_citation_becomes_a_link(world):
    stored = ["https://example.test/a.md", "javascript:alert(1)", "https://github.com@example.test/", "//example.test"]
    _, visitor = visit(world, [note(url, "Rule", source={"path": "a.md", "line": 2, "url": url}) for url in stored])

    page = visitor.get("items")

    assert [link for link in page.links if not link.startswith(("./", "#"))] == stored[:1]
    assert all(f"a.md:2 {url}" in page.text for url in stored[1:])


def test_a_note_shows_and_edits_its_files_and_is_flagged_until_it_is_verified(world, project):
    commit(project, {"pay.py": "charge()\n", "tax.py": "round_up()\n"})
    visitor = visitor_to(world, project)
    visitor.send(visitor.get("answer").form("capture"), content="Taxes round up", files="pay.py")
    [item_id] = local_items(project)
    visitor.act("revise", item_id, files="pay.py\ntax.py")
    commit(project, {"pay.py": None, "payments.py": "charge()\n", "tax.py": None})

    pages = [visitor.get("item", id=item_id), visitor.get("search", q="payments.py"), visitor.get("stale")]

    for page in pages:
        assert "May be stale. tax.py was deleted" in page.text and "payments.py" in page.text
    assert "It is about the file" in pages[1].text
    assert pages[0].form("revise").fields["files"] == "payments.py\ntax.py"
    assert "May be stale" in visitor.act("revise", item_id, why="The law says so").text
    assert "Due for a check 0" in visitor.send(visitor.get("stale").form("verify")).text


def test_the_list_has_sections_commits_code_and_other_projects_and_filters_them(world, project):
    code = 'def refund(order):\n    """Pay the order back, within *thirty* days of `__init__`."""\n'
    commit(project, {"cambium.toml": TOML + 'code = ["*.py"]\n', "docs/deploy.md": DEPLOY, "pay.py": code}, WHY)
    write_local(project, [note("k-1", "Refunds in __init__.py and *.log are *slow*", files=["pay.py"])])
    other = world.remote("shop")
    world.commit_to(other, "main", {"cambium.toml": TOML, "cart.md": "# Cart\n\nA cart is kept for a fortnight."})
    visitor = visitor_to(world, project, CAMBIUM_OTHER_REPOS=str(world.clone(other)))

    def listed(**filters):
        return visitor.get("items", **filters).item_ids

    [note_id], [commit_id], [symbol] = (listed(kind=kind, project="billing") for kind in ("note", "commit", "code"))
    assert set(listed(file="./pay.py")) == {note_id, commit_id, symbol}
    assert len(listed(kind="doc")) == 3 and len(listed(kind="doc", file="docs/")) == 2
    assert "in __init__.py and *.log are *slow*" in visitor.get("item", id=note_id).text
    [foreign] = listed(project="shop")
    assert visitor.get("item", id=foreign).actions == []
    found = visitor.get("search", q="a cart is kept for a fortnight")
    assert f"{foreign} project shop doc" in found.text
    assert "No confident answer" in visitor.send(found.form("refute", foreign)).text
