"""This chooses what a run sends, and tells the user."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel

from cambium.base import clock
from cambium.base.text import counted, one_line
from cambium.config.home import Home
from cambium.enrich.prompt import sent_text
from cambium.following.catalog import view_of
from cambium.following.followed import is_followed
from cambium.following.generated import generated_asks, text_hash
from cambium.following.places import digest
from cambium.llm.model import Model
from cambium.notes.items import SCOPES, Item, Scope, ScopedItem
from cambium.notes.secret_check import holds_secret
from cambium.runtime.call import Call
from cambium.stores.catalog import Catalog
from cambium.stores.logs import Table

_SHOWN_IDS = 5


class Entry(BaseModel, frozen=True):
    state: Literal["unsaved", "proposed", "fruitless"]
    text: str  # the `text_hash` of what the model read
    by: str
    destination: str  # a digest
    asks: list[str] = []


_TABLE = Table("enrich", Entry)


class Worklog:
    """This holds what a model has answered and no store shows yet, so that nothing is paid for twice."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._entries = _TABLE.read(home)  # only one run writes at a time

    def of(self, item: Item) -> Entry | None:
        """Return an item's entry, unless its text has changed since."""
        entry = self._entries.get(item.id)
        return entry if entry and entry.text == text_hash(item) else None

    def put(self, entries: dict[str, Entry]) -> None:
        if entries:
            _TABLE.put(self._home, entries)
            self._entries |= entries

    def forget(self, item_ids: Iterable[str]) -> None:
        _TABLE.delete(self._home, [item_id for item_id in item_ids if self._entries.pop(item_id, None)])

    def clear(self) -> None:
        self.forget(list(self._entries))


@dataclass(frozen=True)
class Options:
    limit: int | None = None
    scope: Scope | None = None  # followed sections have team scope
    per_prompt: int = 1
    again: bool = False
    share_sections: bool = True
    timeout: float = 180  # seconds for one answer


@dataclass
class Plan:
    options: Options
    worklog: Worklog
    to_send: list[ScopedItem] = field(default_factory=list)  # most used first
    answered: list[ScopedItem] = field(default_factory=list)  # in an earlier run, which could not save them
    left_out: Counter[str] = field(default_factory=Counter)  # by reason

    def store_of(self, held: ScopedItem) -> Scope:
        return "local" if is_followed(held.item) and not self.options.share_sections else held.scope

    def notice(self, model: Model | None) -> str:
        """Say what will go where."""
        kinds = Counter("followed section" if is_followed(item) else f"{scope} item" for scope, item in self.to_send)
        what = ", ".join(counted(count, kind) for kind, count in sorted(kinds.items()))
        size = counted(sum(len(sent_text(item)) for _, item in self.to_send), "character")
        prompts = counted(-(-len(self.to_send) // self.options.per_prompt), "prompt")
        where = model.destination if model else "the model that --agent, --command or --url names"
        shared = {"team", "org"}.intersection(map(self.store_of, (*self.to_send, *self.answered)))
        saving = f"are shared through the {' and '.join(sorted(shared))} store" if shared else "stay in this clone"
        local = ", but for those of local items" if shared and "local item" in kinds else ""
        return f"The text of {what} ({size} in {prompts}) goes to {where}. The asks {saving}{local}."

    def preview(self, model: Model | None) -> dict[str, object]:
        items = [
            {"id": item.id, "scope": scope, "recalls": item.trust.recalls, "content": one_line(item.content, 100)}
            for scope, item in self.to_send
        ]
        return {
            "status": "dry_run",
            "plan": self.notice(model) if items else "Nothing would be sent.",
            "items": items,
            "answers_to_save": len(self.answered),
            "left_out": dict(self.left_out),
        }


def plan_for(call: Call, model: Model | None, options: Options) -> Plan:
    catalog = call.read(fetch=True)  # a teammate may have done the work
    call.warn(*view_of(catalog).warnings)
    plan = Plan(options, Worklog(call.space.home))
    secret = []
    for held in sorted(_lacking(catalog, options), key=_by_use):
        item, entry = held.item, plan.worklog.of(held.item)
        state = entry.state if entry and (entry.state == "unsaved" or not options.again) else None
        if state == "proposed":
            plan.left_out["proposed_already"] += 1
        elif state == "fruitless" and entry and model and entry.destination == destination_key(model):
            plan.left_out["tried_with_this_model"] += 1
        elif len(plan.to_send) + len(plan.answered) == options.limit:
            plan.left_out["over_the_limit"] += 1
        elif state == "unsaved":
            plan.answered.append(held)
        elif holds_secret([item.id, item.content, item.why, item.example, item.valid_while, item.tags]):
            secret.append(item.id)
            plan.left_out["holding_a_secret"] += 1
        else:
            plan.to_send.append(held)
    if secret:
        more = ", ..." if secret[_SHOWN_IDS:] else ""
        call.warn(f"Not sent, since each appears to hold a secret: {', '.join(secret[:_SHOWN_IDS])}{more}.")
    return plan


def destination_key(model: Model) -> str:
    return digest(model.destination, model.name)


def _lacking(catalog: Catalog, options: Options) -> Iterator[ScopedItem]:
    """Yield what lacks asks. An open question answers nothing, and commits are too many to be worth a prompt each."""
    view = view_of(catalog)
    notes = (held for held in catalog if view.overlay.items.get(held.item.id) is None)  # the rest are now sections
    sections = (
        ScopedItem("team", catalog.journal.counted(item)) for item in filter(None, map(view.get, view.docs.items))
    )
    for held in (*notes, *sections):
        if options.scope in (None, held.scope) and _lacks_asks(held.item, again=options.again):
            yield held


def _lacks_asks(item: Item, *, again: bool) -> bool:
    has_some = any(map(str.strip, item.asks)) or (generated_asks(item) and not again)
    return item.active and item.type != "need" and bool(item.content.strip()) and not has_some


def _by_use(held: ScopedItem) -> tuple[float, ...]:
    """Among equals, notes come before sections, and those that serve more people come first."""
    scope, item = held
    return -item.trust.recalls, is_followed(item), -SCOPES.index(scope), -clock.seconds(item.created_at)
