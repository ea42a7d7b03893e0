"""Remotes that move on, lose their branch, hang, or take only pull requests."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from anyio import to_thread

from tests.servers.ui.support import Store, visitor_to
from tests.stores.host import Host
from tests.stores.rig import RULE, Gate, note, script, wait_until
from tests.support.world import git, remote_items

EDITS = "cambium/generalize"


def test_a_search_after_a_pause_is_fresh_and_each_page_gives_the_age_of_its_copy(world, monkeypatch):
    monkeypatch.setattr("cambium.servers.ui.browsing._WAIT_SECONDS", 60)  # the machine may be busy
    store = Store(world, team=[note("k-1")])
    visitor = store.visit(CAMBIUM_SYNC_SECONDS="0.05")
    assert "1 confident answer" in visitor.get("search", q="k-1").text
    store.set_team([note("k-1", status="deprecated")])
    time.sleep(0.05)  # the pause

    page = visitor.get("search", q="k-1")

    assert "No confident answer" in page.text and "k-1 is deprecated" in page.text
    assert re.search(r"synced \d+ seconds? ago", page.text)


def test_a_lost_branch_is_an_alert_on_every_page(world):
    store = Store(world, team=[note("k-1")])
    visitor = store.visit(CAMBIUM_SYNC_SECONDS="0")
    assert 'role="alert"' not in visitor.get().response.text
    git(store.remote, "branch", "-D", "cambium")

    pages = [visitor.get(path) for path in ("items", "answer", "item?id=none")]

    assert pages[0].item_ids == ["k-1"]
    for page in pages:
        assert 'role="alert"><strong>Team knowledge is missing from its remote.' in page.response.text
        assert page.text.count("cambium doctor --restore") == 1


def test_forms_that_wait_on_a_remote_hold_up_no_page_and_no_new_note(world):
    store, gate = Store(world, team=[note("k-1")]), Gate(world.folder)
    visitor = store.visit()
    form, blank = visitor.get("item", id="k-1").form("verify"), visitor.get("answer").form("capture")
    # With one thread for the pages, one form in it would be as bad as forty are otherwise.
    visitor.http.portal.call(lambda: setattr(to_thread.current_default_thread_limiter(), "total_tokens", 1))
    store.before_each_push(gate.shell)

    with ThreadPoolExecutor() as clicks:
        try:
            waiting = [clicks.submit(visitor.send, form) for _ in range(2)]
            gate.wait()
            assert [visitor.get(path).status for path in ("", "search?q=refund", "item?id=k-1")] == [200] * 3
            assert "Saved in local scope." in visitor.send(blank, content="Freeze the clock").text
            assert not any(click.done() for click in waiting)
        finally:
            gate.open()

    assert ["Marked as verified" in click.result().text for click in waiting] == [True, True]
    assert git(store.remote, "log", "--format=%s", "cambium").count("Verify k-1") == 1


@pytest.fixture
def host(rig):
    host = Host(rig)
    yield host
    assert not host.pushes_to_main.exists()


def reviewer(rig, **settings):
    return visitor_to(rig.world, rig.clone, CAMBIUM_ORG_REPO=str(rig.org_clone), CAMBIUM_ORG_PR="1", **settings)


def test_a_promotion_waits_in_its_pull_request_and_reaches_org_when_that_is_merged(rig, host):
    rig.seed_team(note("k-1"))
    visitor = reviewer(rig)
    ready = visitor.get("queue", list="org")
    assert "Open a pull request" in ready.text

    proposed = visitor.send(ready.form("to_org"))

    [request] = host.requests
    assert f"Proposed. The change takes effect once this is merged: {request['url']}" in proposed.text
    assert "Ready for org 0" in proposed.text and "In pull requests 1" in proposed.text
    pending = visitor.get("queue", list="pending")
    assert request["url"] in pending.links
    visitor.send(pending.form("to_org"), org_content="Make every refund safe to repeat.")
    assert len(host.requests) == 1

    host.merge(request["head"])
    later = reviewer(rig)
    wait_until(lambda: later.get("items", scope="org").item_ids == ["k-1"] and not remote_items(rig.remote))
    assert "Make every refund safe to repeat." in later.get("item", id="k-1").text
    assert "In pull requests 0" in later.get("queue").text


def test_org_edits_share_one_pull_request_and_none_looks_finished_before_it_is_merged(rig, host):
    rig.seed_org(note("k-1"), note("k-2", f"{RULE} Always."), note("k-3", "Freeze the clock"))
    visitor = reviewer(rig)

    pages = [visitor.act("revise", "k-3", content="Pin the clock")]
    clash = visitor.act("revise", "k-3", content="Stop the clock")
    pages += [visitor.send(clash.form("revise")), visitor.send(visitor.get("duplicates").form("deprecate", "k-2"))]

    [request] = host.requests
    assert "Text, theirs Pin the clock Text, yours Stop the clock" in clash.text
    for page in pages:
        assert "Proposed." in page.text and request["url"] in page.links
        assert "Revised." not in page.text and "Merged." not in page.text
    assert sorted(pages[-1].item_ids) == ["k-1", "k-2"]
    host.merge(EDITS)
    stored = remote_items(rig.org, "main")
    assert (stored["k-2"]["superseded_by"], stored["k-3"]["content"]) == ("k-1", "Stop the clock")


def test_without_a_working_gh_the_page_names_the_branch_to_merge(rig, host):
    rig.seed_org(note("k-1"))
    script(rig.programs / "gh", "echo not logged in >&2; exit 4")

    page = reviewer(rig).act("deprecate", "k-1")

    assert f"Proposed. The change takes effect once the branch {EDITS} is merged." in page.text
    assert "not logged in" in page.text and "no longer recalled," not in page.text
    assert "status" not in remote_items(rig.org, "main")["k-1"]


def test_a_remotes_fault_is_told_once_and_a_push_that_timed_out_is_not_called_undone(rig):
    rig.seed_team(note("k-1"))
    visitor = visitor_to(rig.world, rig.clone, CAMBIUM_GIT_TIMEOUT="2")
    form = visitor.get("item", id="k-1").form("verify")
    rig.intercept("push|fetch", 'echo "fatal: the cable is cut" >&2; exit 128')
    assert visitor.send(form).text.count("the cable is cut") == 1

    cut = rig.programs / "cut"
    rig.intercept("push|fetch", f'[ -e "{cut}" ] && exit 128; [ "$1" = fetch ] || {{ touch "{cut}"; exec sleep 60; }}')
    page = visitor.send(form)

    assert "It is not known whether that was done." in page.text and "That was not done" not in page.text
