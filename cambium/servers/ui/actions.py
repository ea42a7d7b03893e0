"""What a person can do from the page. Each form becomes a call of a tool, which is given the version that they saw."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from cambium import tools
from cambium.base.errors import CambiumError
from cambium.notes import versions
from cambium.notes.items import ScopedItem
from cambium.runtime.call import Call
from cambium.runtime.session import Session
from cambium.servers.ui import fields
from cambium.servers.ui.standing import Standing

Reply = Mapping[str, Any]


@dataclass(frozen=True)
class Action:
    tool: str
    typed: tuple[str, ...] = ()  # given back if it is refused
    options: tuple[str, ...] = ()
    fixed: Mapping[str, object] = field(default_factory=dict)
    retried_on: str = "item"  # the page that shows a refusal; if empty, the one that the form was on


ACTIONS = {
    "endorse": Action("endorse", ("note",)),
    "to_team": Action("promote", (), ("force",), {"to_scope": "team"}),
    "to_org": Action("promote", ("org_content",), ("force",), {"to_scope": "org"}),
    "finish": Action("promote"),
    "generalize": Action("generalize", ("org_content",)),
    "verify": Action("verify_entry", ("note",)),
    "revise": Action("revise", fields.EDITABLE),
    "undo": Action("undo", (), ("entry",)),
    "deprecate": Action("deprecate", ("reason",)),
    "restore": Action("undo"),
    "merge": Action("merge", ("reason",), ("into_version",), retried_on=""),
    "answer": Action("feedback", ("query",), retried_on=""),
    "dismiss": Action("dismiss", (), ("query",), retried_on=""),
    # Going back in the browser loads a new form, and fills it with what was saved.
    "capture": Action("capture", fields.EDITABLE, (), {"once": True}, retried_on="answer"),
}

# By the reply's status. Any other reply is a refusal, unless it waits in a pull request.
_DONE = {
    "captured": "Saved in local scope.",
    "endorsed": "Endorsed.",
    "promoted": "Promoted to {to} scope.",
    "generalized": "Restated as a general rule.",
    "verified": "Marked as verified today.",
    "revised": "Revised.",
    "reverted": "Undone.",
    "deprecated": "Deprecated. It is no longer recalled.",
    "restored": "Restored. It is recalled again.",
    "merged": "Merged. The item that is kept has the asks, tags and trust of both.",
    "recorded": "Recorded as the answer.",
    "dismissed": "Dismissed.",
}


@dataclass(frozen=True)
class Sent:
    """A form. Its ids come from its address, where a browser changes no line ends."""

    form: Mapping[str, str]
    item_id: str | None
    other_id: str | None  # of a pair

    @property
    def name(self) -> str:
        """Deprecating one of a pair merges it into the other, so that nothing is lost and one always stays."""
        return "merge" if self.form["action"] == "deprecate" and self.other_id is not None else self.form["action"]

    @property
    def action(self) -> Action:
        return ACTIONS[self.name]

    @property
    def typed(self) -> dict[str, str]:
        """Without the fields of a revision that were left alone: someone else may have changed those."""
        texts = {name: fields.as_typed(self.form[name]) for name in self.action.typed if name in self.form}
        return fields.edited(texts, self.form.get("marks", ""))

    @property
    def seen(self) -> str:
        return self.form.get("seen", "").strip()

    @property
    def arguments(self) -> dict[str, object]:
        options = {name: self.form[name] for name in self.action.options if name in self.form}
        return {**fields.arguments(self.typed), **options, **self.action.fixed}


@dataclass(frozen=True)
class Outcome:
    sent: Sent
    reply: Reply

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

    @property
    def item_id(self) -> str | None:
        """Of the item that came of it."""
        item_id: str | None = self.reply.get("item", {}).get("id", self.sent.item_id)
        return item_id

    @property
    def seen(self) -> str:
        """For the next try. It moves on only when the person is shown what someone else changed."""
        return str(self.reply["version"]) if self.reply.get("conflicts") else self.sent.seen


def perform(session: Session, sent: Sent) -> Outcome:
    return Outcome(sent, tools.answer(Call(session), lambda call: _reply(call, sent)))


def _reply(call: Call, sent: Sent) -> Reply:
    tool, arguments = sent.action.tool, sent.arguments
    if sent.name == "capture" or (sent.name == "dismiss" and sent.item_id is None):
        return tools.dispatch(call, tool, arguments)
    held = _held(call, sent)
    item_id = held.item.id
    if sent.name in ("answer", "dismiss"):  # their tools take no version
        versions.require(held.item, sent.seen)
    if sent.name == "answer":
        return _answer(call, item_id, arguments, sent.form.get("gap", ""))
    if sent.name == "dismiss":
        return tools.dispatch(call, tool, {"ids": [item_id, *filter(None, [sent.other_id])]})
    if sent.name == "finish":
        tool, arguments = _finishing(call, held)
    elif sent.name == "merge":
        arguments["into"] = sent.other_id
    elif sent.name == "revise" and not arguments:
        raise CambiumError("The text is the same as before. Change a field, then save.")
    if tool == "promote" and not item_id:  # the tool would take that for every eligible item
        raise CambiumError("This item's id is empty. Give it one in its knowledge.json.")
    return tools.dispatch(call, tool, {**arguments, "item_id": item_id, "version": sent.seen})


def _held(call: Call, sent: Sent) -> ScopedItem:
    if sent.item_id is None or not sent.seen:
        raise CambiumError("The form does not say which text you read. Read the item again, then decide.")
    if (held := call.space.catalog().get(sent.item_id)) is None:
        raise CambiumError("The item is no longer stored.")
    return held


def _answer(call: Call, item_id: str, arguments: Mapping[str, object], gap: str) -> Reply:
    reply = tools.dispatch(call, "feedback", {**arguments, "item_id": item_id})
    if gap and reply["ask_added"]:  # its other wordings would keep it open
        tools.run(call.session, "dismiss", {"query": gap})
    return reply


def _finishing(call: Call, held: ScopedItem) -> tuple[str, dict[str, object]]:
    """Judged now, since the item may have been retired or restored after the page was loaded."""
    if (left_in := Standing(call).left_in(held)) is None:
        raise CambiumError("No copy is left behind any more, so there is nothing to finish.")
    if held.item.active:
        return "promote", {"to_scope": "team" if left_in == "local" else "org"}
    return "deprecate", {}
