"""Asks that a model wrote. They stand apart from people's, and count only while the text is the one that it read."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from cambium.base import limits
from cambium.base.text import distinct
from cambium.following import attachments
from cambium.following.followed import is_followed
from cambium.following.places import digest
from cambium.notes.items import SCOPES, Item, Scope
from cambium.notes.secret_check import secret_kinds
from cambium.notes.snapshot import Draft, Warn
from cambium.stores.scopes import Scopes


class Generated(NamedTuple):
    text: str  # the `text_hash` of the item that the model read
    asks: list[str]
    by: str  # the model or the command


def text_hash(item: Item) -> str:
    return digest(item.content, item.why)


def generated_asks(item: Item) -> list[str]:
    extra = item.model_extra or {}
    stored = extra.get("generated_asks")
    if (
        not isinstance(stored, dict)
        or stored.get("text", "") not in (text_hash(item), extra.get("typed_hash"))
        or not isinstance(stored.get("asks"), list)
    ):
        return []
    return [ask for ask in stored["asks"] if isinstance(ask, str)]


def save(space: Scopes, found: Mapping[str, Generated], warn: Warn, *, share: bool) -> list[str]:
    """One write to each store. Returns the ids that were saved, which leaves out any whose text has changed since.

    A note keeps its asks wherever it is stored. Those of sections and commits stay local unless `share` is set.
    """
    catalog = space.catalog()
    served = [held for item_id in found if (held := catalog.get(item_id))]
    current = [held for held in served if text_hash(held.item) == found[held.item.id].text]
    rules = {item.id: partial(_with_asks, found[item.id]) for _, item in current if is_followed(item)}
    if rules:
        attachments.attach(space, rules, "team" if share else "local", warn)
    saved = list(rules)
    for scope in SCOPES:
        if notes := {item.id: found[item.id] for where, item in current if where == scope and item.id not in rules}:
            saved += _save_notes(space, scope, notes, warn)
    return saved


def _save_notes(space: Scopes, scope: Scope, found: Mapping[str, Generated], warn: Warn) -> list[str]:
    def change(draft: Draft) -> list[str]:
        items = [item for item_id in found if (item := draft.get(item_id)) and text_hash(item) == found[item_id].text]
        return [draft.put(_with_asks(found[item.id], item)).id for item in items]

    saved, proposal = space.stores[scope].write(change, "Add generated asks", warn)
    if proposal:
        warn(f"The asks of {scope} items count once {proposal['pr_url'] or proposal['branch']} is merged.")
    return saved


def _with_asks(generated: Generated, item: Item) -> Item:
    fit = [ask for ask in distinct(generated.asks) if len(ask) <= limits.ASK_CHARACTERS and not secret_kinds(ask)]
    return item.changed(generated_asks=generated._replace(asks=fit[: limits.ASKS])._asdict())
