"""This is what the page says of an action. The library's messages name tools and arguments, which it lacks."""

from collections.abc import Mapping
from typing import Any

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
    "not_shared": "It answers this question in this clone, but the ask is not shared yet.",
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
    "secret": "It appears to hold a secret ({secrets}), which would stay in git's history. Leave that out.",
    "not_found": "The item is no longer stored.",
}


def refusal(code: str, reply: Mapping[str, Any]) -> str:
    if code in _REFUSED:
        return _REFUSED[code].format(secrets=", ".join(reply.get("secrets", ())))
    return str(reply.get("error") or reply.get("message") or reply.get("status"))
