"""The events that `make clients` recorded from the real clients get the answers that reached the model."""

import json
from typing import get_args

import pytest

from cambium.agents.hooks import answering
from cambium.agents.hooks.event import HookEvent
from cambium.agents.hooks.reacting import react
from cambium.agents.targets import Kind
from tests.clients import scenario


@pytest.mark.parametrize("client", ["claude-code", "codex", "gemini", "copilot"])
def test_a_recorded_conversation(world, project, call, client):
    scenario.set_up(world, project)
    text = (scenario.EVENTS / f"{client}.jsonl").read_text(encoding="utf-8")
    answers = []
    for row in map(json.loads, text.replace("/project", str(project)).splitlines()):
        name, *options = row["arguments"]
        if name != "session-end":
            event = HookEvent(options[1] if options else "claude-code", row["input"])
            answers.append(react(name, event, get_args(Kind), lambda job: answering.answer(call, job)))
    answers = list(filter(None, answers))
    expected = [text for kind, _, text in scenario.STEPS if text and kind != "recall"]
    assert [text in answer for text, answer in zip(expected, answers, strict=True)] == [True] * len(expected)
    if client == "copilot":
        assert [next(iter(json.loads(answer))) for answer in answers[-2:]] == ["additionalContext", "decision"]
