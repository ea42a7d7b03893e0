"""This saves the asks that a model wrote. They are stored apart from people's asks."""

from collections.abc import Mapping
from typing import NamedTuple

from cambium.base import limits
from cambium.base.text import distinct
from cambium.following import attachments
from cambium.following.catalog import view_of
from cambium.following.followed import is_followed
from cambium.notes.asks import generated_asks, text_hash
from cambium.notes.items import SCOPES, Scope
from cambium.notes.snapshot import Draft, Warn
from cambium.stores import kept_back
from cambium.stores.gate import unfit_asks
from cambium.stores.scopes import Scopes

__all__ = ["Generated", "generated_asks", "save", "text_hash"]


class Generated(NamedTuple):
    text: str  # the `text_hash` of the item that the model read
    asks: list[str]
    by: str  # the model or the command


def save(space: Scopes, found: Mapping[str, Generated], warn: Warn, *, share: bool) -> list[str]:
    """Save asks in one write to each store, and return the ids saved. An item whose text has changed is left out.

    A note keeps its asks wherever it is stored. Those of sections and commits stay local unless `share` is set.
    """
    catalog = space.catalog()
    served = [held for item_id in found if (held := catalog.get(item_id))]
    current = [held for held in served if text_hash(held.item) == found[held.item.id].text]
    stubs = {
        item.id: attachments.new_stub(view_of(catalog), item, space.agent, **{attachments.SHARE: share}).changed(
            generated_asks=_stored(found[item.id])
        )
        for _, item in current
        if is_followed(item)
    }
    if stubs and not share:
        kept_back.keep(space.local, stubs.values())
    elif stubs and (reason := attachments.attach(space, stubs, warn)):
        warn(f"The asks of some sections work in this clone, but stay here, because {reason}.")
    saved = list(stubs)
    for scope in SCOPES:
        if notes := {item.id: found[item.id] for where, item in current if where == scope and item.id not in stubs}:
            saved += _save_notes(space, scope, notes, warn)
    return saved


def _save_notes(space: Scopes, scope: Scope, found: Mapping[str, Generated], warn: Warn) -> list[str]:
    def change(draft: Draft) -> list[str]:
        items = [item for item_id in found if (item := draft.get(item_id)) and text_hash(item) == found[item_id].text]
        return [draft.put(item.changed(generated_asks=_stored(found[item.id]))).id for item in items]

    saved, proposal = space.stores[scope].write(change, "Add generated asks", warn)
    if proposal:
        warn(f"The asks of {scope} items count once {proposal['pr_url'] or proposal['branch']} is merged.")
    return saved


def _stored(generated: Generated) -> dict[str, object]:
    asks = [ask for ask in distinct(generated.asks) if len(ask) <= limits.ASK_CHARACTERS]
    unfit = unfit_asks(asks, limits.ASKS)
    return generated._replace(asks=[ask for ask in asks if ask not in unfit])._asdict()
