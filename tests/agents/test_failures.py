"""A failure that was solved once is recognised."""

import hashlib
import os
from pathlib import Path

import pytest

from cambium.agents.hooks import answering
from cambium.notes import fingerprint
from cambium.runtime.call import Call
from cambium.runtime.session import Session
from tests.agents.conftest import pointed, ran, shown
from tests.support.world import remote_items, write_local

REFUSED = """Traceback (most recent call last):
  File "{}/db.py", line 7, in connect
    return psycopg.connect(url)
psycopg.OperationalError: connection failed: connection to server at "{}", port {} failed: Connection refused"""
FIRST, AGAIN = REFUSED.format("/srv/app", "127.0.0.1", 5432), REFUSED.format("/Users/Jo Smith", "db.internal", 6543)
LESSON = {"content": "Run make db before the tests.", "asks": ["pytest fails with connection refused on port 5432"]}
MISSING = "FileNotFoundError: [Errno 2] No such file or directory: '{}'"


@pytest.fixture
def capture(world, project):
    write_local(project, [{"id": "k-1", "content": "Tax is in cents"}])
    cambium = world.open(project)
    return lambda **note: cambium.call("capture", **note)["item"]["id"]


@pytest.fixture
def fail(hook):
    return lambda output: hook("tool", conversation=os.urandom(4).hex(), **ran("claude-code", "pytest", output, 1))


def is_same(first, second):
    return fingerprint.share_found(fingerprint.of(first).general, fingerprint.hashes(second)) == 1


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (FIRST, AGAIN),
        (FIRST, "E   " + AGAIN.splitlines()[-1] + "\nFAILED tests/a.py::test_b - psycopg.Oper...\n1 failed in 2s"),
        (FIRST, "\x1b[31mweb-1  | " + AGAIN.splitlines()[-1] + "\x1b[0m\r\n"),
        ("error: cannot open C:\\a\\b.lock (pid 41)", "error: cannot open ~/x/y.lock (pid 90210)"),
        (
            "Jan 2 10:00:01 ERROR pod api-7d9f8b-x2k4p died at 0x7f",
            "Feb 9 23:59:59 ERROR pod api-55c1-9z8q7 died at 0xa0",
        ),
        ("fatal: unable to access 'https://a.example/x.git/'", "fatal: unable to access 'http://[::1]:8080/y'"),
        ("./game.go:56:2: undefined: Parse", "cmd/main.go:7:11: undefined: Parse"),
    ],
)
def test_paths_numbers_and_addresses_make_no_difference(first, second):
    assert is_same(first, second)


@pytest.mark.parametrize(
    ("form", "first", "second"),
    [
        ("ModuleNotFoundError: No module named '{}'", "yaml", "numpy"),
        ("ModuleNotFoundError: No module named '{}'", "h5py", "s3fs"),
        ("bash: line 1: {}: command not found", "k9s", "k3d"),
        ("a.c:(.text+0xa): undefined reference to `{}'\ncollect2: error: ld returned 1 exit status", "cbrt", "crypt"),
        ("Error: Cannot find module '{}'", "@app/core", "@app/web"),
        ("Error: Request failed with status code {}", 401, 503),
        ("a.ts(1,2): error TS{}: Not allowed here, for reasons.", 2339, 2551),
        (">   assert {}() == 2\nE   assert 1 == 2", "score", "area"),
        (
            'Traceback (most recent):\n  File "a.py", line 1\n    {}[0]\nIndexError: list index out of range',
            "x",
            "y",
        ),
        (" ! [{}] main -> main\nerror: failed to push some refs to 'origin'", "rejected", "remote rejected"),
        ("{}\nmake: *** [Makefile:3: all] Error 1", "no licence", "out of disk"),
    ],
)
def test_another_failure_of_the_same_tool_is_told_apart(form, first, second):
    assert is_same(form.format(first), form.format(first)) and not is_same(form.format(first), form.format(second))


def test_a_stored_fingerprint_keeps_its_meaning_from_one_release_to_the_next():
    words = "psycopg operationalerror connection failed connection to server at port failed connection refused"
    assert fingerprint.of(FIRST).general == hashlib.sha256(words.encode()).hexdigest()[:12]


def test_the_note_on_a_failure_takes_its_fingerprint_and_no_other_note_does(capture, fail):
    assert fail(FIRST) == ""
    kept = b"".join(path.read_bytes() + bytes(path) for path in Path.home().rglob("*") if path.is_file())
    assert b"psycopg" not in kept.lower() and b"operational" not in kept.lower()
    capture(content="Invoices round half up, which pytest checks")
    note = capture(**LESSON)
    capture(content="The connection to the mail server is refused on port 25")
    assert shown(fail(AGAIN)) == [note]
    assert shown(fail(FIRST.replace("Connection refused", "password authentication failed"))) == []


def test_a_note_in_other_words_takes_it_by_meaning(hybrid, capture, fail):
    fail(FIRST)
    capture(content="Invoices round half up")
    note = capture(content="Postgres must be up first: run docker compose up db before pytest.")
    assert shown(fail(AGAIN)) == [note]


def test_a_note_that_only_names_the_same_tool_does_not_take_it(hybrid, capture, hook):
    failure = ran("claude-code", "git push", "fatal: No configured push destination.", 1)
    hook("tool", **failure)
    capture(content="Always git push with --force-with-lease on feature branches.")
    note = capture(content="No push destination is configured in a new clone, so add origin.")
    assert shown(hook("tool", conversation="two", **failure)) == [note]


def test_a_failure_of_long_ago_needs_more_in_common_with_a_note(project, capture, fail):
    fail(FIRST)
    [remembered] = (project / ".cambium/hooks/failures").iterdir()
    os.utime(remembered, (remembered.stat().st_mtime - 3_600,) * 2)
    capture(content="The metrics server listens on a random port")
    assert remembered.exists()
    note = capture(**LESSON)
    assert shown(fail(AGAIN)) == [note]


def test_a_note_that_names_the_missing_file_is_about_that_file_alone(capture, fail):
    note = capture(content="Copy .env from the sample", error=MISSING.format("/srv/app/.env"))
    assert (shown(fail(MISSING.format("/home/b/.env"))), shown(fail(MISSING.format("/srv/app/a.csv")))) == ([note], [])


def test_a_replacement_inherits_the_fingerprint_and_a_repeat_adds_to_it(capture, fail):
    old = capture(content="Reboot", error=FIRST)
    new = capture(content="Do the other thing", supersedes=old)
    assert capture(content="Do the other thing", supersedes=old, once=True, error="panic: the cache is cold") == new
    assert shown(fail(AGAIN)) == shown(fail("panic: the cache is cold")) == [new]


def test_a_fingerprint_is_recognised_where_a_pipe_leaves_the_outcome_unclear(capture, hook):
    note = capture(content="Reboot", error="the linker could not go on")
    assert shown(hook("tool", **ran("claude-code", "make | tail", "the linker could not go on", 0))) == [note]


@pytest.mark.parametrize(("client", "command"), [("codex", "make"), ("claude-code", "make 2>&1 | tail")])
def test_without_a_status_an_error_that_does_not_look_like_one_is_recognised(project, capture, hook, client, command):
    error = "The licence server has run out of seats"
    note = capture(content="Reboot", error=error)
    assert hook("tool", client, **ran(client, command, "Built all of the nine targets", 0)) == ""
    assert not list(project.glob(".cambium/hooks/failures/*"))
    assert shown(hook("tool", client, **ran(client, command, error, 0))) == [note]


def test_an_error_with_no_telling_line_is_said_to_be_of_no_use(world, project):
    reply = world.open(project).call("capture", content="Reboot", error="make: *** [all] Error 2\n123")
    assert "not be recognised" in reply["warnings"][0] and fingerprint.FIELD not in reply["item"]


def test_the_first_note_for_an_error_gets_at_least_a_pointer(hybrid, capture, fail):
    note = capture(**LESSON)
    printed = fail(FIRST)
    assert pointed(printed) + shown(printed) == [note] and "Run make db" in str(printed)


def test_a_teammate_gets_the_note_once_it_is_promoted_and_the_remote_gets_only_a_hash(world, remote, cambium):
    note = cambium.call("capture", content="Run make db before the tests.", error=FIRST)["item"]["id"]
    cambium.call("promote", item_id=note, to_scope="team", force=True)
    assert "psycopg" not in str(remote_items(remote))
    session = Session(world.clone(remote, "teammate"))
    world.cleanup.callback(session.close)
    found = answering.answer(Call(session), {"job": "failure", "text": AGAIN, "command": "", "sure": True})
    assert [(one["id"], one["scope"]) for one in found["notes"]] == [(note, "team")]
