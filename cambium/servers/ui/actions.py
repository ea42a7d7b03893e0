"""This carries out the page's forms, and words their outcome without the names of tools and arguments.

Each form becomes a call of a tool, which is given the version that the person saw.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from cambium import tools
from cambium.base.errors import CambiumError, Refusal
from cambium.notes import versions
from cambium.notes.items import Item, ScopedItem
from cambium.recall import dismissals, gaps, pipeline
from cambium.runtime.call import Call
from cambium.runtime.session import Session
from cambium.servers.ui import fields
from cambium.servers.ui.item_state import ItemState
from cambium.writing import editing

Reply = Mapping[str, Any]
# By the reply's status. Any other reply is a refusal, unless it waits in a pull request.
DONE = {
    "captured": "Saved in local scope.",
    "endorsed": "Endorsed.",
    "promoted": "Promoted to {to} scope.",
    "generalized": "Restated as a general rule.",
    "verified": "Marked as verified today.",
    "revised": "Revised.",
    "reverted": "Undone.",
    "deprecated": "Deprecated. It is no longer recalled.",
    "restored": "Restored. It is recalled again.",
    "accepted": "Accepted. It is now a need in local scope.",
    "merged": "Merged. The item that is kept has the asks, tags and recalls of both.",
    "answered": "Recorded as the answer.",
    "refuted": "Recorded. It is no longer given as the answer to this question.",
    "dismissed": "Dismissed. You can bring it back from the Dismissed tab.",
    "listed_again": "It is back on its list.",
}
# Something was saved, but not all that the person set out to do.
PARTLY_DONE = {
    "not_shared": "It answers this question in this clone, but the ask was not shared.",
    "gap_open": "Your wording was saved, but the gap stays open: its own question still has no confident answer.",
    "not_confident": "The ask was saved, but the item is still not a confident answer to it.",
}
# By the error's code. Other errors are shown in the library's words.
_REFUSED = {
    "too_few_recalls": "The item that would be shared has no endorsement, and too few recalls. Endorse it first.",
    "already_there": "It is in team scope already. To go further, promote it to org.",
    "scope_not_configured": "That scope is not set up. `cambium status` says how.",
    "retired": "It has been retired, so it cannot be changed. Restore it first.",
    "is_local": "Only a shared item can be generalized. Revise it, or promote it to team first.",
    "no_rule": "The rule is blank. Type the rule.",
    "bad_history": "That entry of its history cannot be undone. Revise the item instead.",
    "secret": "It appears to hold a secret or an address ({secrets}), which git would keep for good. Leave that out.",
    "not_found": "The item is no longer stored.",
}


@dataclass(frozen=True)
class Action:
    """This says which tool a form calls, and with which of its fields."""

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
    "accept": Action("undo"),
    "merge": Action("merge", ("reason",), ("into_version",), retried_on=""),
    "answer": Action("feedback", ("query",), retried_on=""),
    "refute": Action("feedback", (), ("query", "guess"), {"helpful": False}, retried_on=""),
    "dismiss": Action("dismiss", (), ("query",), retried_on=""),
    "undismiss": Action("dismiss", retried_on=""),
    # Going back in the browser loads a new form, and fills it with what was saved.
    "capture": Action("capture", fields.EDITABLE, (), {"once": True}, retried_on="answer"),
}


@dataclass(frozen=True)
class SentForm:
    """This is a form that was sent. Its ids come from its address, where a browser changes no line ends."""

    form: Mapping[str, str]
    item_id: str | None
    other_id: str | None  # of a pair

    @property
    def name(self) -> str:
        """Deprecating one of a pair merges it into the other, so that nothing is lost and one always stays."""
        return "merge" if self.form["action"] == "deprecate" and self.other_id is not None else self.form["action"]

    @property
    def ids(self) -> list[str]:
        return [item_id for item_id in (self.item_id, self.other_id) if item_id is not None]

    @property
    def action(self) -> Action:
        return ACTIONS[self.name]

    @property
    def typed(self) -> dict[str, str]:
        """Return what was typed. Fields that a revision left alone are left out, as others may have changed them."""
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
class FormResult:
    """This is what came of a form."""

    sent: SentForm
    reply: Reply
    code: str  # of the error or refusal, if there was one

    @property
    def done(self) -> bool:
        """Tell whether something was saved or proposed."""
        return self.reply.get("status") in DONE or self.is_partial or "via" in self.reply

    @property
    def is_partial(self) -> bool:
        return self.reply.get("status") in PARTLY_DONE

    @property
    def message(self) -> str:
        if "via" in self.reply:
            return "Proposed."
        if self.done:
            return (DONE | PARTLY_DONE)[self.reply["status"]].format_map(self.reply)
        return refusal(self.code, self.reply)

    @property
    def item_id(self) -> str | None:
        """Return the id of the item that came of it."""
        item_id: str | None = self.reply.get("item", {}).get("id", self.sent.item_id)
        return item_id

    @property
    def seen(self) -> str:
        """Return the version for the next try. It moves on only once the person is shown what someone else changed."""
        return str(self.reply["version"]) if self.reply.get("conflicts") else self.sent.seen


def perform(session: Session, sent: SentForm) -> FormResult:
    call = Call(session)
    reply = tools.answer(call, lambda call: _reply(call, sent))
    return FormResult(sent, reply, getattr(call.failure, "code", ""))


def _reply(call: Call, sent: SentForm) -> Reply:
    tool, arguments = sent.action.tool, sent.arguments
    if sent.name == "capture":
        return tools.dispatch(call, tool, arguments)
    if sent.name in ("dismiss", "undismiss"):
        return (_dismiss if sent.name == "dismiss" else _undismiss)(call, sent)
    held = _held(call, sent)
    item = held.item
    if tool == "feedback":
        versions.require(item, sent.seen)  # the tool takes no version
        if sent.name == "answer":
            return _answer(call, held, str(arguments.get("query", "")), sent.form.get("gap", ""))
        return {**tools.dispatch(call, tool, {**arguments, "item_id": item.id}), "status": "refuted"}
    if sent.name == "finish":
        tool, arguments = _finishing(call, held)
    elif sent.name == "merge":
        arguments["into"] = sent.other_id
    elif sent.name == "revise" and not arguments:
        raise CambiumError("The text is the same as before. Change a field, then save.")
    elif sent.name == "generalize":
        _check_rule(item, str(arguments.get("org_content", "")), sent.seen)
    elif sent.name == "deprecate" and item.status == "deprecated":  # the tool would keep the first reason
        raise CambiumError("It has been deprecated already.")
    elif sent.name in ("restore", "accept") and item.active:
        raise CambiumError(f"It has been {'restored' if sent.name == 'restore' else 'accepted'} already.")
    if tool == "promote" and not item.id:  # the tool would take that for every eligible item
        raise CambiumError("This item's id is empty. Give it one in its knowledge.json.")
    reply = tools.dispatch(call, tool, {**arguments, "item_id": item.id, "version": sent.seen})
    return {**reply, "status": "accepted"} if sent.name == "accept" else reply


def _held(call: Call, sent: SentForm) -> ScopedItem:
    if sent.item_id is None or not sent.seen:
        raise CambiumError("The form does not say which text you read. Read the item again, then decide.")
    return editing.locate(call.space, sent.item_id)


def _check_rule(item: Item, rule: str, seen: str) -> None:
    """The tool would take an endorsement's note for a blank rule, and would report success for an unchanged one."""
    if not rule.strip():
        raise CambiumError(code="no_rule")
    if rule.split() == item.content.split():
        versions.require(item, seen)
        raise CambiumError("The rule is the same as the present text. Reword it, then save.")


def _answer(call: Call, held: ScopedItem, question: str, gap: str) -> Reply:
    """Give the item the question as an ask, then search to see what that really did."""

    def answers(query: str) -> bool:
        found = pipeline.search(call, query, pipeline.MOST_RESULTS, pipeline.filters(call))
        return any(hit.confident and shown.item.id == held.item.id for hit, shown in found.hits)

    reply = tools.dispatch(call, "feedback", {"query": question, "item_id": held.item.id})
    if "via" in reply:
        return reply
    is_answer, is_open = answers(question), bool(gap) and not answers(gap)
    if not reply["ask_added"] and not is_answer:
        raise Refusal("unchanged", str(reply["message"]))
    if not reply["ask_added"] and is_open:
        raise Refusal("unchanged", "It answers that wording already, but not the gap's own question. Save that one.")
    if is_open or not is_answer:
        return {"status": "gap_open" if is_answer else "not_confident"}
    if gap:  # its other wordings would keep it on the list
        tools.run(call.session, "dismiss", {"query": gap})
    stays_here = reply["ask_added"] and held.scope != "local" and not reply["shared"]
    return {"status": "not_shared", "message": reply.get("message", "")} if stays_here else {"status": "answered"}


def _dismiss(call: Call, sent: SentForm) -> Reply:
    if sent.item_id is not None:
        versions.require(_held(call, sent).item, sent.seen)  # the tool takes no version
        return tools.dispatch(call, "dismiss", {"ids": sent.ids})
    if not gaps.grouped_with(call, sent.form.get("query", "")):
        raise CambiumError("That question is no longer on the list.")
    return tools.dispatch(call, "dismiss", sent.arguments)


def _undismiss(call: Call, sent: SentForm) -> Reply:
    if sent.item_id is None:
        was_dismissed = gaps.restore(call, sent.form.get("query", ""))
    else:
        key = dismissals.of_items(*(editing.locate(call.space, item_id).item for item_id in sent.ids))
        if was_dismissed := key in dismissals.read(call.space.home):
            dismissals.withdraw(call.space.home, [key])
    if not was_dismissed:
        raise CambiumError("It is no longer dismissed.")
    return {"status": "listed_again"}


def _finishing(call: Call, held: ScopedItem) -> tuple[str, dict[str, object]]:
    """What is left is worked out now, since the item may have been retired or restored after the page was loaded."""
    if (left_in := ItemState(call).left_in(held)) is None:
        raise CambiumError("No copy is left behind any more, so there is nothing to finish.")
    if held.item.active:
        return "promote", {"to_scope": "team" if left_in == "local" else "org"}
    return "deprecate", {}


def refusal(code: str, reply: Mapping[str, Any]) -> str:
    if code in _REFUSED:
        return _REFUSED[code].format(secrets=", ".join(reply.get("secrets", ())))
    return str(reply.get("error") or reply.get("message") or reply.get("status"))
