"""A prompt on a topic that the docs cover gets pointers."""

import pytest

from tests.agents.conftest import context, pointed, shown
from tests.support.world import git

PAGE = """# Task queue

## Retrying tasks

A task that raises is retried as many times as its `retries` argument says, with `retry_delay` seconds between attempts.

## Scheduling tasks

Give a task an `eta`, and the consumer holds it back until that time.
"""
REPORT = "My task in the queue gets retried forever after it raises, and I see duplicate emails going out to customers"


@pytest.fixture(autouse=True)
def _docs(hybrid, project):
    (project / "cambium.toml").write_text('[sources]\ndocs = ["*.md"]\n', encoding="utf-8")
    (project / "guide.md").write_text(PAGE, encoding="utf-8")
    git(project, "add", ".")
    git(project, "commit", "-m", "Start")


def test_a_place_is_named_without_its_text_once_and_again_after_a_compaction(hook):
    assert hook("prompt", prompt="change the primary button colour to teal") == ""
    printed = hook("prompt", prompt=REPORT)
    assert f"- [{pointed(printed)[0]}, guide.md:3] Task queue > Retrying tasks\n" in context(printed)
    assert "retry_delay" not in context(printed)
    assert hook("prompt", prompt=REPORT) == ""
    hook("session-start", source="compact")
    assert hook("prompt", prompt=REPORT) == printed
    assert shown(hook("prompt", prompt=pointed(printed)[0])) == pointed(printed)[:1]  # its text may still follow


def test_pointers_can_be_switched_off(monkeypatch, request):
    monkeypatch.setenv("CAMBIUM_POINTERS", "off")
    assert request.getfixturevalue("hook")("prompt", prompt=REPORT) == ""
