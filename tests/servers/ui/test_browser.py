"""What only a browser can show. None of these needs the model, so they run together and share one tab."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.servers.ui.support import ENDORSED, MARKUP, Store, note, running, serve
from tests.support.world import local_items, remote_items

RULE = "Send an idempotency key with every payment request"


@pytest.fixture(scope="module")
def page():
    """One tab for all, since each new one starts a process."""
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("No Chromium or Chrome is on PATH.")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        # Chromium's sandbox cannot start as root.
        browser = playwright.chromium.launch(executable_path=path, chromium_sandbox=os.geteuid() != 0)
        yield browser.new_page()
        browser.close()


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


def test_by_keyboard_alone_an_item_with_markup_is_found_endorsed_and_taken_to_org(page, world):
    content = f"Pass an idempotency key to charge() in gateway.py, or a retry bills the card again. {MARKUP}"
    question = "customer was charged twice after a timeout"
    store = Store(world, [note("k-1", content, asks=[question]), note("k-2", "Freeze the clock in date tests")], org=[])
    link, complaints, requested = store.serve(), [], []

    page.on("console", lambda message: complaints.append(message.text))
    page.on("request", lambda request: requested.append(request.url))
    page.goto(link)
    for _ in range(3):  # the skip link, the name, the search box
        page.keyboard.press("Tab")
    page.keyboard.insert_text("customers charged twice after timeouts")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("1 confident answer")
    skip_to_content(page)
    press_by_keyboard(page, "Why this answer")
    expect(page.get_by_text("What set its rank").first).to_be_visible()
    page.keyboard.press("Shift+Tab")  # back to its id
    page.keyboard.press("Enter")
    expect(page.locator("article .body")).to_have_text(content)

    skip_to_content(page)
    press_by_keyboard(page, "Endorse")
    page.keyboard.press("Tab")
    page.keyboard.insert_text(RULE)
    press_by_keyboard(page, "Endorse as agent-a")
    expect(page.get_by_role("status")).to_be_focused()
    assert page.locator("#injected, main img, script").count() == 0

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
        expect(page.get_by_role("status")).to_contain_text(f"Promoted to {scope} scope.")

    landed = remote_items(store.org_remote, "main")["k-1"]
    assert (landed["content"], landed["example"]) == (RULE, content)
    assert complaints == []  # anything that the content policy blocked would be logged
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
