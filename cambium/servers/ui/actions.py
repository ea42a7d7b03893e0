"""What a person can do from the page. Each form becomes one call of a tool."""

import hashlib
import json
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from typing import Any

from cambium import tools
from cambium.notes.items import Held, Item, Scope
from cambium.runtime.call import Call
from cambium.runtime.session import Session

Form = Mapping[str, str]


@dataclass(frozen=True)
class Action:
    tool: str
    fields: tuple[str, ...]
    fixed: Mapping[str, str] = field(default_factory=dict)


ACTIONS = {
    "endorse": Action("endorse", ("note",)),
    "to_team": Action("promote", ("force",), {"to_scope": "team"}),
    "to_org": Action("promote", ("org_content", "force"), {"to_scope": "org"}),
    "generalize": Action("generalize", ("org_content",)),
    "verify": Action("verify_entry", ("note",)),
    "revise": Action("revise", ("content", "why", "valid_while", "asks")),
    "deprecate": Action("deprecate", ("reason",)),
    "capture": Action("capture", ("content", "why", "asks")),
}

# By the reply's status. Any other reply is a refusal, unless it waits in a pull request.
_DONE = {
    "captured": "Saved in local scope.",
    "endorsed": "Endorsed.",
    "promoted": "Promoted to {to} scope.",
    "generalized": "Restated as a general rule.",
    "verified": "Marked as verified today.",
    "revised": "Revised.",
    "deprecated": "Deprecated. It is no longer recalled.",
}


@dataclass(frozen=True)
class Outcome:
    action: str
    item_id: str
    typed: Form
    reply: Mapping[str, Any]

    @property
    def done(self) -> bool:
        return self.reply.get("status") in _DONE or "via" in self.reply

    @property
    def message(self) -> str:
        if "via" in self.reply:
            return "Proposed."
        if self.done:
            return _DONE[self.reply["status"]].format_map(self.reply)
        return str(self.reply.get("error") or self.reply.get("message") or self.reply.get("status"))


def offered(held: Held, shared: Container[Scope]) -> list[str]:
    """The actions that make sense for an item, given the shared scopes that are configured."""
    applies = {
        "endorse": True,
        "to_team": held.scope == "local" and "team" in shared,
        "to_org": held.scope == "team" and "org" in shared,
        "generalize": held.scope != "local",
        "verify": True,
        "revise": True,
        "deprecate": True,
    }
    return [name for name, possible in applies.items() if possible and held.item.active]


def fingerprint(item: Item) -> str:
    """Of the text that a person judges. A form carries it, so that nobody vouches for words they have not read."""
    return hashlib.sha256(json.dumps([item.content, item.why, item.valid_while]).encode()).hexdigest()[:16]


def editable(item: Item) -> dict[str, str]:
    """The fields that `revise` takes, as a form shows them."""
    texts = {"content": item.content, "why": item.why, "valid_while": item.valid_while, "asks": "\n".join(item.asks)}
    return {name: _plain_newlines(text) for name, text in texts.items()}


def perform(session: Session, name: str, item_id: str, form: Form) -> Outcome:
    action = ACTIONS[name]
    typed = {key: _plain_newlines(form[key]) for key in action.fields if key in form}
    if name == "capture":
        reply = tools.run(session, action.tool, _arguments(typed))
        return Outcome(name, reply.get("item", {}).get("id", ""), typed, reply)

    def act(call: Call) -> Mapping[str, object]:
        held = call.read(fetch=True).get(item_id)
        if held is None:
            return {"error": "The item is no longer stored."}
        if action.tool == "promote" and not item_id:  # the tool would take that for every eligible item
            return {"error": "This item's id is empty. Give it one in its knowledge.json."}
        if form.get("seen") != fingerprint(held.item):
            return {"error": "Someone changed this item after your page was loaded. Read it again, then decide."}
        # A field that was left alone is not sent, since a browser may have changed its line ends.
        before = editable(held.item) if name == "revise" else {}
        edits = {key: text for key, text in typed.items() if text != before.get(key)}
        if before and not edits:
            return {"error": "The text is the same as before. Change a field, then save."}
        reply = tools.run(session, action.tool, {"item_id": item_id, **action.fixed, **_arguments(edits)})
        call.warnings = reply.get("warnings", [])
        return reply

    return Outcome(name, item_id, typed, tools.answer(Call(session), act))


def _arguments(typed: Form) -> dict[str, object]:
    return {key: text.split("\n") if key == "asks" else text for key, text in typed.items()}


def _plain_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
