"""This gathers what the search page shows: what an agent would be told, and why. It counts no recall."""

import string

from cambium.base import limits
from cambium.base.errors import CambiumError, Refusal
from cambium.following import attachments
from cambium.following.generated import generated_asks
from cambium.notes.items import SCOPES, ScopedItem
from cambium.recall import feedback, pipeline
from cambium.recall.reply import RecallReply, Result, WeakMatch
from cambium.runtime.call import Call
from cambium.servers.ui.browsing import Context, Query, chosen
from cambium.servers.ui.explanation import explained
from cambium.stores.catalog import Catalog
from cambium_index.keywords import analysis


def search(call: Call, query: Query) -> Context:
    """With `gap`, the person is looking for the item that answers that question."""
    text, guess, scope = query.get("q", ""), query.get("guess", ""), chosen(query, "scope", "auto", *SCOPES)
    if not text.strip():
        return {"scope": scope, "reply": None}
    try:
        limits.checked_query(text)
        limits.checked_guess(guess)
    except CambiumError as error:
        raise Refusal("bad_query", str(error)) from None

    def find(within: str) -> RecallReply:
        only = pipeline.filters(call, within)
        return pipeline.find(call, text, None, only, explain=True, count=False, guess=guess, judge=True)

    def row(hit: Result | WeakMatch, held: ScopedItem) -> Context:
        explanation = explained(text, hit.get("explanation", {}), has_asks=_has_asks(held))
        return {
            **hit,
            "held": held,
            "explanation": explanation,
            "terms": set(analysis.terms(" ".join([text, *explanation.corrections.values()]))),
            "refuted": hit not in reply["results"] and feedback.is_refuted(call, held.item, text),
        }

    def rows(hits: list[Result] | list[WeakMatch]) -> list[Context]:
        return [row(hit, held) for hit in hits if (held := catalog.get(hit["id"]))]

    reply = find(scope)
    elsewhere = find("auto")["results"] if scope != "auto" and not reply["results"] else []
    catalog = call.space.catalog()
    return {
        "scope": scope,
        "reply": reply,
        "answers": rows(reply["results"]),
        "leads": rows(reply["weak_matches"]),
        "answered_in": list(dict.fromkeys(result["scope"] for result in elsewhere)),
        "retired": _retired_by_id(catalog, text),
        "ask": feedback.gist(query.get("gap") or text),
    }


def _has_asks(held: ScopedItem) -> bool:
    return bool(held.item.asks or generated_asks(held.item))


def _retired_by_id(catalog: Catalog, text: str) -> list[ScopedItem]:
    """The index holds only active items."""
    names = dict.fromkeys([text, text.strip(), *(word.strip(string.punctuation) for word in text.split())])
    named = filter(None, map(catalog.get, filter(None, names)))
    return [held for held in named if held.item.status not in ("active", attachments.STATUS)]
