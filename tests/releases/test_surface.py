"""Whatever a release offered is still offered."""

from copy import deepcopy

import pytest

from cambium import CambiumError
from tests.releases.support import RELEASES, ROOT, Code, recorded
from tests.releases.surface import broken, describe

each_release = pytest.mark.parametrize("release", RELEASES)
_described = {}
# What was changed on purpose. CHANGELOG.md gives the upgrade step for each.
CHANGED = ("/tools/recall/arguments/limit/default ", "/commands/cambium recall/flags/--limit/default ")
CHANGED += ("/tools/promote/arguments/to_scope/default ",)  # the schema now states what it always meant


def unannounced(offered, present):
    return [line for line in broken(offered, present) if not line.startswith(CHANGED)]


@pytest.fixture
def present(world):
    """Described once, since that starts nine processes. A fixture of wider scope could not have a world."""
    if not _described:
        _described.update(describe(Code(ROOT), world))
    return _described


@each_release
def test_nothing_has_gone_and_each_loss_would_be_reported(release, present):
    """One test, so that a parallel run does not describe the code for each half."""
    offered = recorded(release, "surface")
    assert not (lines := unannounced(offered, present)), "\n".join(lines)

    for *parents, last in [
        ("tools", "recall"),
        ("tools", "recall", "arguments", "limit"),
        ("tools", "recall", "arguments", "scope", "choices", "team"),
        ("tools", "recall", "arguments", "tags", "types", "[string]"),
        ("tools", "recall", "reply", "results[].relevance"),
        ("tools", "recall", "reply", "results", "always"),
        ("tools", "setup", "reply", "state.sync.*.branch"),
        ("commands", "cambium doctor"),
        ("commands", "cambium capture", "flags", "--ask"),
        ("commands", "cambium init", "flags", "--no-org-pr"),
        ("commands", "cambium promote", "arguments", "item_id"),
        ("commands", "cambium install", "arguments", "target", "choices", "codex"),
        ("command_replies", "eval", "figures"),
        ("exit_codes", "no confident match"),
        ("hook_events", "post-commit"),
        ("http", "routes", "GET /readyz"),
        ("review_page", "routes", "GET /answer"),
        ("review_page", "routes", "POST /act"),
        ("settings", "CAMBIUM_HTTP_TOKENS"),
        ("scripts", "cambium-mcp"),
        ("python", "Cambium", "methods", "__enter__"),
    ]:
        holder = damaged = deepcopy(present)
        for key in parents:
            holder = holder[key]
        (holder.remove if isinstance(holder, list) else holder.pop)(last)
        (line,) = unannounced(offered, damaged)
        assert line.startswith("/" + "/".join(parents)) and last in line


@pytest.mark.parametrize(
    ("before", "after", "breaks"),
    [
        ({"default": 5}, {"default": 6}, True),
        ({"required": False}, {"required": True}, True),
        ({"required": True}, {"required": False}, False),
        ({"position": 0}, {"position": 1}, True),
        ({}, {"choices": ["a"]}, True),
        ({"choices": ["a"]}, {}, False),
        ({"choices": ["a"]}, {"choices": ["b", "a"]}, False),
        ({"choices": ["", "a"]}, {"choices": ["a"]}, False),
    ],
)
def test_only_a_change_that_breaks_a_caller_is_reported(before, after, breaks):
    assert bool(broken({"arguments": {"x": before}}, {"arguments": {"x": after}})) == breaks


@pytest.mark.parametrize("required", [True, False])
def test_a_new_argument_must_be_optional(required):
    assert bool(broken({"arguments": {}}, {"arguments": {"x": {"required": required}}})) == required


@each_release
def test_an_empty_string_is_accepted_wherever_a_release_listed_it(release, world, project):
    cambium = world.open(project)
    for tool, facts in recorded(release, "surface")["tools"].items():
        needed = {name: "refund" for name, argument in facts["arguments"].items() if argument["required"]}
        for name, argument in facts["arguments"].items():
            if "" in argument.get("choices", []):
                assert "warnings" in cambium.call(tool, **needed | {name: ""})
                with pytest.raises(CambiumError, match=name):
                    cambium.call(tool, **needed | {name: "no such choice"})
