"""The lists of `review_promotions` that ask for a repair."""

from typing import TypedDict

from cambium.notes import lifecycle, succession
from cambium.notes.items import Scope, ScopedItem
from cambium.notes.secret_check import secret_kinds
from cambium.notes.versions import version
from cambium.recall import feedback
from cambium.runtime.call import Call
from cambium.stores.catalog import Catalog
from cambium.tools import gates

_QUERIES_SHOWN = 3


class Row(TypedDict):
    id: str
    version: str
    scope: Scope
    content: str


class Unhelpful(Row):
    queries: list[str]
    said_by: list[str]


class Disputed(Row):
    replacements: list[str]


class Unfinished(Row):
    left_in: Scope
    finish_with: str  # a tool


class Attention(TypedDict):
    unhelpful: list[Unhelpful]
    disputed: list[Disputed]
    unfinished: list[Unfinished]


def needed(call: Call, catalog: Catalog, active: list[ScopedItem]) -> Attention:
    unhelpful = [
        Unhelpful(
            **_row(held),
            queries=[query for query in queries[-_QUERIES_SHOWN:] if not secret_kinds(query)],
            said_by=lifecycle.doubters(held.item),
        )
        for item_id, queries in feedback.unhelpful(call, catalog, active).items()
        if (held := catalog.get(item_id))
    ]
    disputed = [
        Disputed(**_row(held), replacements=[dispute.id for dispute in disputes])
        for held in active
        if (disputes := succession.open_disputes(held.item, catalog.get))
    ]
    unfinished = [
        Unfinished(**_row(served), left_in=copy.scope, finish_with="promote" if served.item.active else "deprecate")
        for copy, served in gates.left_behind(catalog)
    ]
    return {"unhelpful": unhelpful, "disputed": disputed, "unfinished": unfinished}


def _row(held: ScopedItem) -> Row:
    return Row(id=held.item.id, version=version(held.item), scope=held.scope, content=held.item.content)
