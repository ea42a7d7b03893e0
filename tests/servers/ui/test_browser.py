import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.servers.ui.support import ENDORSED, MARKUP, Store, note
from tests.support.world import remote_items

RULE = "Send an idempotency key with every payment request"


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("No Chromium or Chrome is on PATH.")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        # Chromium's sandbox cannot start as root.
        browser = playwright.chromium.launch(executable_path=path, chromium_sandbox=os.geteuid() != 0)
        yield browser
        browser.close()


def press_by_keyboard(page, label):
    """Tab to the control with this text, and press Enter."""
    for _ in range(40):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.innerText") == label:
            page.keyboard.press("Enter")
            return
    pytest.fail(f"Tab never reaches {label!r}.")


def test_by_keyboard_alone_an_item_with_markup_is_found_endorsed_and_taken_to_org(browser, hybrid):
    content = f"Pass an idempotency key to charge() in gateway.py, or a retry bills the card again. {MARKUP}"
    question = "customer was charged twice after a timeout"
    store = Store(hybrid, [note("k-1", content, asks=[question]), note("k-2", "Freeze the clock in date tests")])
    link, complaints, requested = store.serve(), [], []

    with browser.new_context() as context:
        page = context.new_page()
        page.on("console", lambda message: complaints.append(message.text))
        page.on("request", lambda request: requested.append(request.url))
        page.goto(link)
        for _ in range(3):  # the skip link, the name, the search box
            page.keyboard.press("Tab")
        page.keyboard.type("customers get charged twice after timeouts\n")
        expect(page.get_by_role("heading", level=1)).to_have_text("1 confident answer")
        press_by_keyboard(page, "Why this answer")
        expect(page.get_by_text("What set its rank").first).to_be_visible()
        expect(page.locator("main")).not_to_contain_text("Only words were compared")
        page.keyboard.press("Shift+Tab")  # back to its id
        page.keyboard.press("Enter")
        expect(page.locator("article .body")).to_have_text(content)

        press_by_keyboard(page, "Endorse")
        page.keyboard.press("Tab")
        page.keyboard.type(RULE)
        press_by_keyboard(page, "Endorse as agent-a")
        expect(page.get_by_role("status")).to_be_focused()
        assert page.locator("#injected, main img, script").count() == 0

        page.get_by_role("link", name="Promotion queue").press("Enter")
        for heading, opener, button, scope in (
            ("Ready for team 1", "Promote to team", "Share with the team", "team"),
            ("Ready for org 1", "Promote to org", "Share with the org", "org"),
        ):
            with page.expect_navigation():
                page.get_by_role("link", name=heading).press("Enter")
            press_by_keyboard(page, opener)
            press_by_keyboard(page, button)
            expect(page.get_by_role("status")).to_contain_text(f"Promoted to {scope} scope.")

    landed = remote_items(store.org_remote, "main")["k-1"]
    assert (landed["content"], landed["example"]) == (RULE, content)
    assert complaints == []  # anything that the content policy blocked would be logged
    assert all(address.startswith(link.partition("?")[0]) for address in requested)


def test_no_page_scrolls_sideways_on_a_phone_and_the_colours_follow_the_system(browser, world):
    word = "unbroken" * 40
    wide = {"why": word, "valid_while": word, "tags": [word], "kind": word, "created_by": word, "trust": ENDORSED}
    team = [note(f"{word}{number}", f"{word} src/{word}.py", **wide) for number in range(26)]
    link = Store(world, team=team).serve()

    with browser.new_context(viewport={"width": 340, "height": 700}) as context:
        page = context.new_page()
        page.goto(link)
        base = page.url
        for path in ("", "items", "queue", "stale", "duplicates", f"search?q={word}0", f"item?id={word}0"):
            assert page.goto(base + path).status == 200
            page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
            assert page.evaluate("document.documentElement.scrollWidth") <= 340, path

        def background(scheme):
            page.emulate_media(color_scheme=scheme)
            return page.evaluate("+getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")

        assert background("dark") < 64 and background("light") > 192
