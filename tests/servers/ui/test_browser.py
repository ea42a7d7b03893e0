"""What only a browser can show. None of these needs the model, so they run together and share one browser."""

import os
import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote, urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.following.repos import TOML, commit
from tests.servers.ui.support import ENDORSED, MARKUP, Store, note, running, serve
from tests.stores.host import Host
from tests.stores.rig import wait_until
from tests.support.world import git, local_items, remote_items

RULE = "Send an idempotency key with every payment request"
THREE, FIVE = "Retry three times", "Retry five times"
PAGE = f"""# Spooler

## Limits

| Name | Default |
|---|--:|
| `spool_ceiling` | 270 |

1. Stop the spooler.
2. Read [the guide](https://example.test/guide), not [this](javascript:alert(1)) or [that](../other.md).

```sh
# drain it first
spoolctl drain --all
```

![The spooler](https://example.test/spooler.png) and {MARKUP}
"""


@pytest.fixture(scope="module")
def tabs():
    """Two tabs for all tests, since each new one starts a process."""
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("No Chromium or Chrome is on PATH.")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        # Chromium's sandbox cannot start as root.
        browser = playwright.chromium.launch(executable_path=path, chromium_sandbox=os.geteuid() != 0)
        context = browser.new_context()
        yield context.new_page(), context.new_page()
        browser.close()


@pytest.fixture
def page(tabs):
    tabs[0].set_viewport_size({"width": 1280, "height": 720})
    return tabs[0]


@pytest.fixture
def watched(page):
    """What the browser complains of, which includes all that the content policy blocks, and what it requests."""
    complaints, requested = [], []
    listeners = {
        "console": lambda said: complaints.append(said.text),
        "request": lambda sent: requested.append(sent.url),
    }
    for event, listener in listeners.items():
        page.on(event, listener)
    yield complaints, requested
    for event, listener in listeners.items():
        page.remove_listener(event, listener)


def opened(page, link):
    """Sign in, and return the address that the pages are under."""
    page.goto(link)
    return page.url


def notice(page, text, role="status"):
    """Wait for the focus too. It comes a frame after the text, and a key pressed before that would block it."""
    found = page.get_by_role(role).filter(has_text=text)
    expect(found).to_be_focused()
    return found


def fill(within, opener, **typed):
    """Open the first form of this name, and type into it."""
    form = within.locator(f"details.action:has(> summary:text-is('{opener}'))").first
    if form.get_attribute("open") is None:
        form.locator("summary").click()
    for name, text in typed.items():
        form.locator(f"[name={name}]").fill(text)
    return form


def act(page, opener, **typed):
    click(page, fill(page, opener, **typed).get_by_role("button"))


def click(page, control):
    with page.expect_navigation():
        (page.get_by_role("button", name=control).first if isinstance(control, str) else control).click()


def press_by_keyboard(page, label):
    """Tab to the control with this text, and press Enter."""
    for _ in range(40):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.innerText") == label:
            page.keyboard.press("Enter")
            return
    pytest.fail(f"Tab never reaches {label!r}.")


def skip_to_content(page):
    press_by_keyboard(page, "Skip to the content")


def test_by_keyboard_alone_an_item_with_markup_is_found_endorsed_and_taken_to_org(page, watched, world):
    content = f"Pass an idempotency key to charge() in gateway.py, or a retry bills the card again. {MARKUP}"
    question = "customer was charged twice after a timeout"
    store = Store(world, [note("k-1", content, asks=[question]), note("k-2", "Freeze the clock in date tests")], org=[])
    link, (complaints, requested) = store.serve(), watched

    page.goto(link)
    for _ in range(3):  # the skip link, the name, the search box
        page.keyboard.press("Tab")
    page.keyboard.insert_text("customers charged twice after timeouts")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("1 confident answer")
    skip_to_content(page)
    press_by_keyboard(page, "Why this answer")
    expect(page.get_by_text("What set its rank").first).to_be_visible()
    page.keyboard.press("Shift+Tab")  # back to its id
    with page.expect_navigation():
        page.keyboard.press("Enter")
    expect(page.locator("article .body")).to_have_text(content)

    skip_to_content(page)
    press_by_keyboard(page, "Endorse")
    page.keyboard.press("Tab")
    page.keyboard.insert_text(RULE)
    press_by_keyboard(page, "Endorse as agent-a")
    notice(page, "Endorsed.")
    assert page.locator("#injected, main img, script").count() == 0

    with page.expect_navigation():
        page.get_by_role("link", name="Promotion queue").press("Enter")
    for heading, opener, button, scope in (
        ("Ready for team 1", "Promote to team", "Share with the team", "team"),
        ("To generalize 1", "Promote to org", "Share with the org", "org"),
    ):
        with page.expect_navigation():
            page.get_by_role("link", name=heading).press("Enter")
        skip_to_content(page)
        press_by_keyboard(page, opener)
        press_by_keyboard(page, button)
        notice(page, f"Promoted to {scope} scope.")

    landed = remote_items(store.org_remote, "main")["k-1"]
    assert (landed["content"], landed["example"]) == (RULE, content)
    assert complaints == []
    assert all(address.startswith(link.partition("?")[0]) for address in requested)


def test_back_and_save_again_stores_one_note(page, world, project):
    page.goto(serve(world, project))
    page.get_by_role("link", name="Write a note").click()
    page.locator("[name=content]").fill(RULE)
    page.get_by_role("button", name="Save the note").click()
    expect(page.get_by_role("status")).to_contain_text("Saved in local scope.")

    page.go_back()
    expect(page.locator("[name=content]")).to_have_value(RULE)
    page.get_by_role("button", name="Save the note").click()
    expect(page.get_by_role("status")).to_contain_text("Saved in local scope.")

    assert [item["content"] for item in local_items(project).values()] == [RULE]


def test_text_that_was_typed_before_a_restart_is_given_back(page, project):
    with running(project) as link:
        page.goto(link)
        page.get_by_role("link", name="Write a note").click()
        page.locator("[name=content]").fill(f"{RULE}\n{MARKUP}")

    with running(project):
        page.get_by_role("button", name="Save the note").click()

        expect(page.get_by_text("Nothing was saved.")).to_be_visible()
        expect(page.get_by_label("What you typed")).to_have_value(f"{RULE}\n{MARKUP}")


def test_no_page_scrolls_sideways_on_a_phone_and_the_colours_follow_the_system(page, world):
    word = "unbroken" * 40
    wide = {"why": word, "valid_while": word, "tags": [word], "trust": ENDORSED}
    wide |= {"files": [word], "source": {"path": word}, "pending_successors": [{"id": "k-new", "by": word}]}
    wide |= {"history": [{"content": word}], "kind": word, "created_by": word}
    team = [note(f"{word}{number}", f"{word} src/{word}.py", **wide) for number in range(2)]
    link = Store(world, [note(f"k-{number}", f"n{number}") for number in range(24)], team).serve()

    page.set_viewport_size({"width": 340, "height": 700})
    page.goto(link)
    base = page.url
    lists = ("", "items", "queue", "review", "stale", "duplicates")
    for path in (*lists, f"search?q={word}0&gap={word}", f"item?id={word}0"):
        assert page.goto(base + path).status == 200
        page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 340, path

    def background(scheme):
        page.emulate_media(color_scheme=scheme)
        return page.evaluate("+getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")

    assert background("dark") < 64 and background("light") > 192


def test_after_back_a_form_holds_no_text_of_an_older_version_or_of_another_item(page, world):
    premised = {
        "valid_while": "we use Stripe",
        "trust": ENDORSED | {"unhelpful_by": {"agent-b": "2026-02-01T00:00:00Z"}},
    }
    texts = {f"k-{number}": f"Pass the {word} in gateway.py" for number, word in enumerate("abcdef")}
    store = Store(world, team=[note(item_id, text, **premised) for item_id, text in texts.items()], org=[])
    base = opened(page, store.serve(CAMBIUM_SYNC_SECONDS="0"))

    page.goto(f"{base}item?id=k-5")
    act(page, "Revise", content=THREE)
    store.teammate.call("revise", item_id="k-5", content=FIVE)
    page.go_back()
    act(page, "Revise", why="The bank is slow")
    notice(page, "Revised.")
    assert [remote_items(store.remote)["k-5"][name] for name in ("content", "why")] == [FIVE, "The bank is slow"]

    for address, opener, field in (
        ("review", "Revise", "content"),
        ("queue?list=wording", "Promote to org", "org_content"),
        ("stale", "Verify", "note"),
    ):
        page.goto(base + address)
        first, typed = page.locator(".id").first.inner_text(), f"{RULE} ({opener})"
        act(page, opener, **{field: typed})
        page.go_back()
        expect(page.locator(".id").first).not_to_have_text(first)
        assert typed not in page.locator("textarea").evaluate_all("fields => fields.map(field => field.value)")


def test_an_old_tab_undoes_nothing_of_what_was_done_since(page, tabs, world):
    store = Store(world, team=[note(item_id, f"Retry in gateway.py ({item_id})") for item_id in ("k-1", "k-2")])
    base, old = opened(page, store.serve()), tabs[1]
    for item_id, opener, typed in (("k-1", "Revise", {"why": "Slow"}), ("k-2", "Deprecate", {})):
        page.goto(f"{base}item?id={item_id}")
        for rule, said in ((" ", "The rule is blank"), (f"Retry in gateway.py ({item_id})", "same as the present")):
            act(page, "Generalize", org_content=rule)
            notice(page, said, "alert")
        act(page, "Generalize", org_content=f"{THREE} ({item_id})")
        old.goto(f"{base}item?id={item_id}")
        act(page, opener, **typed)
        before = remote_items(store.remote)

        click(old, "Undo this change")

        notice(old, "That was not done.", "alert")
        assert remote_items(store.remote) == before
    old.goto(f"{base}item?id=k-2")
    click(page, "Restore")
    click(old, "Restore")
    notice(old, "It has been restored already.", "alert")


def test_a_pull_request_is_opened_updated_and_merged_and_keeps_its_wording(page, rig):
    host, again = Host(rig), "Make every payment safe to repeat"
    rig.seed_team(note("k-1", "Pass the key in gateway.py", trust=ENDORSED))
    settings = {"CAMBIUM_ORG_REPO": str(rig.org_clone), "CAMBIUM_ORG_PR": "1", "CAMBIUM_SYNC_SECONDS": "0"}
    base = opened(page, serve(rig.world, rig.clone, **settings))
    page.goto(f"{base}queue?list=wording")

    act(page, "Promote to org", org_content=RULE)

    [request] = host.requests
    expect(notice(page, "Proposed.").get_by_role("link").first).to_have_attribute("href", request["url"])
    page.goto(f"{base}queue?list=pending")
    for typed, proposed in (({}, RULE), ({"org_content": again}, again), ({"org_content": ""}, again)):
        act(page, "Promote to org", **typed)
        expect(page.get_by_text(f"Proposed wording: {proposed}")).to_be_visible()
        assert remote_items(rig.org, request["head"])["k-1"]["content"] == proposed
    [request] = host.requests
    assert again in request["body"] and not host.pushes_to_main.exists()

    host.merge(request["head"])
    wait_until(lambda: page.goto(f"{base}items?scope=org") and not remote_items(rig.remote))
    expect(page.locator(".rows .body")).to_have_text(again)


def test_a_guess_belongs_to_its_question_and_keeps_the_scope(page, world):
    base = opened(page, Store(world, [note("k-1", RULE), note("k-2", "Freeze the clock in date tests")]).serve())
    page.goto(f"{base}search?q=charged+twice&scope=local")

    page.get_by_label("Guess").fill(RULE)
    click(page, "Search with it")
    assert "scope=local" in page.url and "q=charged+twice" in page.url and "guess=Send" in page.url
    page.get_by_role("searchbox").fill("who waters the ferns")
    click(page, page.get_by_role("button", name="Search", exact=True))
    assert page.url == f"{base}search?q=who+waters+the+ferns"

    click(page, page.get_by_role("link", name="write it down"))
    page.locator("[name=content]").fill("The caretaker waters the ferns.")
    click(page, "Save the note")
    expect(page.get_by_role("heading", level=1)).to_have_text("1 confident answer")
    page.evaluate("document.querySelector('.confidence').style.fontSize = '32px'")
    assert page.locator(".confidence span").first.bounding_box()["height"] < 64, "the word was broken in two"
    click(page, "This is not the answer")
    notice(page, "no longer given as the answer")
    expect(page.get_by_text("Feedback said that it does not answer this.")).to_be_visible()


def test_a_section_is_listed_and_rendered_safely_with_the_matching_words_marked(page, watched, world, project):
    commit(project, {"cambium.toml": TOML, "docs/spooler.md": PAGE, "README.md": "# Billing\n\nIt sends invoices."})
    base = opened(page, serve(world, project))
    page.goto(f"{base}items")
    page.get_by_label("Kind").select_option("doc")
    page.get_by_label("File").fill("docs/")
    click(page, "Show")
    expect(page.locator(".rows > li")).to_have_text([re.compile(r"Spooler > Limits.*docs/spooler.md:3", re.DOTALL)])

    page.goto(f"{base}search?q=draining+the+spool_ceiling")
    for shown in (page.locator(".hit").first, page.locator("article")):
        expect(shown.get_by_role("cell")).to_have_text(["spool_ceiling", "270"])
        assert shown.locator("pre").inner_text().splitlines() == ["# drain it first", "spoolctl drain --all"]
        assert shown.locator(".prose mark").all_inner_texts() == ["spool_ceiling", "drain", "drain"]
        expect(shown.locator(".prose ol > li")).to_have_count(2)
        expect(shown.locator(".prose a")).to_have_attribute("href", "https://example.test/guide")
        assert page.locator("#injected, main img, script").count() == 0
        if "search" in page.url:
            click(page, shown.get_by_role("link", name="Spooler > Limits"))
    assert watched[0] == [] and all(address.startswith("http://127.0.0.1:") for address in watched[1])

    commit(project, {"docs/spooler.md": None})
    page.reload()
    expect(page.get_by_text("This section or commit is no longer followed.")).to_be_visible()


@pytest.fixture
def forge(remote):
    """A forge on loopback that shows the remote's files. It gives its address, and the referrers that it was sent."""
    referrers = []

    class Files(BaseHTTPRequestHandler):
        def do_GET(self):
            referrers.append(self.headers["Referer"] if "/blob/" in self.path else None)
            cited = unquote(urlsplit(self.path).path).removeprefix("/acme/billing/-/blob/")
            self.send_response(200)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write(git(remote, "show", cited.replace("/", ":", 1), check=False).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Files) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield f"http://gitlab.localhost:{server.server_port}/acme/billing.git", referrers
        server.shutdown()


def test_a_citation_opens_the_cited_line_on_the_forge(page, world, remote, clone, forge):
    address, referrers = forge
    head = commit(clone, {"cambium.toml": TOML, "docs/the spooler.md": PAGE})
    git(clone, "push", "origin", "HEAD")
    git(clone, "config", f"url.{remote.as_uri()}.insteadOf", address)
    git(clone, "remote", "set-url", "origin", address)

    page.goto(opened(page, serve(world, clone)) + "search?q=spool_ceiling")
    click(page, page.get_by_role("link", name="Open on gitlab.localhost").first)

    line = int(page.url.rpartition("#L")[2])
    assert page.inner_text("body").splitlines()[line - 1] == "## Limits"
    assert head in page.url and set(referrers) == {None}


def test_a_gap_leaves_only_when_its_own_question_is_answered_and_a_dismissal_can_be_undone(page, world):
    store, gap = Store(world, team=[note("k-1", RULE)]), "customers were billed twice"
    world.open(store.clone).call("recall", query=gap)
    base = opened(page, store.serve())
    choosing = f"{base}search?q=idempotency+key&gap={quote(gap)}"

    page.goto(f"{base}gaps")
    click(page, "Dismiss")
    expect(page.get_by_text("No open questions")).to_be_visible()
    click(page, page.get_by_role("link", name="Dismissed"))
    click(page, "Bring it back")
    notice(page, "It is back on its list.")

    page.goto(choosing)
    act(page, "This is the answer", query=RULE)
    notice(page, "but not the gap's own question", "alert")
    page.goto(choosing)
    act(page, "This is the answer", query="duplicate refunds in the ledger")
    expect(notice(page, "the gap stays open")).not_to_have_class("notice done")
    expect(page.locator(".rows .body")).to_have_text(gap)

    store.remote.rename(store.remote.with_name("away"))
    page.goto(choosing)
    act(page, "This is the answer")
    expect(notice(page, "in this clone, but the ask was not shared")).not_to_have_class("notice done")
    expect(page.get_by_text("No open questions")).to_be_visible()


def test_a_promotion_is_no_check_and_a_merge_says_what_it_left_out(page, world):
    def asks(word):
        return [f"{word} question {number}" for number in range(7)]

    twins = [
        note("k-2", "Freeze the clock", asks=asks("first"), why="Dates drift"),
        note("k-3", "Freeze the clock too"),
    ]
    twins[1]["asks"] = asks("second")
    store = Store(world, [note("k-1", RULE, valid_while="we use Stripe", trust=ENDORSED), *twins])
    base = opened(page, store.serve())
    page.goto(f"{base}item?id=k-1")
    act(page, "Promote to team")
    act(page, "Generalize", org_content=THREE)
    page.goto(f"{base}stale")
    expect(page.locator(".premise")).to_contain_text("Not checked since promotion")

    page.goto(f"{base}duplicates")
    side = page.locator(".pair > div").filter(has=page.get_by_role("link", name="k-2"))
    click(page, fill(side, "Merge into the other").get_by_role("button"))

    expect(page.get_by_label("Warnings")).to_contain_text("first question 6")
    kept = local_items(store.clone)["k-3"]
    assert (len(kept["asks"]), kept["why"]) == (10, "Dates drift")
