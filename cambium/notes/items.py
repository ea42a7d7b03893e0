"""An item is the unit of knowledge, as it is stored. Unknown fields are kept at every level."""

import secrets
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from cambium.base import clock, limits
from cambium.base.errors import CambiumError
from cambium.base.text import split_tags

Scope = Literal["local", "team", "org"]
SCOPES: tuple[Scope, ...] = ("local", "team", "org")  # narrowest first
ItemType = Literal["memory", "need", "skill"]
ATTACHED = "attached"  # the status of a record that holds asks for something else, and is never served itself
_Extra = TypeVar("_Extra")

# People edit these files by hand, so null means empty and tags may be typed as one string.
Text = Annotated[str, BeforeValidator(lambda value: "" if value is None else value)]
_NullIsEmptyList = BeforeValidator(lambda value: [] if value is None else value)
_NullIsEmptyObject = BeforeValidator(lambda value: {} if value is None else value)
Texts = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value or [])]
Tags = Annotated[list[str], BeforeValidator(lambda value: split_tags(value) if isinstance(value, str) else value or [])]


def _keyword(default: str) -> BeforeValidator:
    """Return a validator that lowers a word's case, so that a status typed as "Active" does not hide its item."""
    return BeforeValidator(
        lambda value: value.strip().lower() if isinstance(value, str) else default if value is None else value
    )


class Record(BaseModel):
    """This is the base of all stored objects. It is immutable, because threads share it through snapshots."""

    model_config = ConfigDict(extra="allow", frozen=True)

    def changed(self, /, **fields: Any) -> Self:
        return self.model_copy(update=fields)

    def without(self, *names: str) -> Self:
        return self.model_validate({name: value for name, value in self.stored().items() if name not in names})

    def extra(self, name: str, kind: type[_Extra]) -> _Extra:
        """Return a field that the model does not declare. It is empty if the field is missing or of another type."""
        value = (self.model_extra or {}).get(name)
        return value if isinstance(value, kind) else kind()

    def stored(self) -> dict[str, Any]:
        """Return the fields that were read or set, and no defaults."""
        return self.model_dump(exclude_unset=True)


class Endorsement(Record):
    by: Text = ""
    at: Text = ""
    note: Text = ""
    outdated: bool = False  # given to an earlier body


class Dispute(Record):
    id: str  # of the item that is to replace the disputed one
    by: Text = ""
    at: Text = ""


class Trust(Record):
    recalls: Annotated[int, BeforeValidator(lambda value: value or 0)] = 0
    endorsements: Annotated[list[Endorsement], _NullIsEmptyList] = Field(default_factory=list)
    projects: Texts = Field(default_factory=list)
    recall_marks: Texts = Field(default_factory=list)
    recalls_by_clone: dict[str, int] = Field(default_factory=dict)  # see cambium.stores.usage
    recalls_withdrawn: dict[str, int] = Field(default_factory=dict)  # by a key for each occasion
    helpful_by: dict[str, str] = Field(default_factory=dict)  # when each agent last said so
    unhelpful_by: dict[str, str] = Field(default_factory=dict)


class Item(Record):
    id: str
    type: Annotated[str, _keyword("memory")] = "memory"
    kind: Text = "note"
    content: str
    why: Text = ""
    tags: Tags = Field(default_factory=list)
    asks: Texts = Field(default_factory=list)
    scope: Text = ""  # a label for readers of the file; the file's place decides
    project: Text = ""
    source: Annotated[dict[str, Any], _NullIsEmptyObject] = Field(default_factory=dict)
    created_by: Text = ""
    created_at: Text = ""
    updated_at: Text = ""
    status: Annotated[str, _keyword("active")] = "active"
    trust: Annotated[Trust, _NullIsEmptyObject] = Field(default_factory=Trust)
    valid_while: Text = ""
    example: Text = ""
    last_verified: str | None = None
    last_verified_note: str | None = None
    promoted_at: str | None = None
    promotion: dict[str, Any] | None = None
    revised_at: str | None = None
    history: Annotated[list[dict[str, Any]], _NullIsEmptyList] = Field(default_factory=list)
    supersedes: str | None = None
    superseded_by: str | None = None
    also_supersedes: Texts = Field(default_factory=list)  # taken over from items that it replaced
    pending_successors: Annotated[list[Dispute], _NullIsEmptyList] = Field(default_factory=list)
    merged_recalls: Annotated[dict[str, int], _NullIsEmptyObject] = Field(default_factory=dict)  # by id
    generalized_at: str | None = None
    deprecated_at: str | None = None
    deprecated_by: str | None = None
    deprecated_reason: str | None = None

    @property
    def active(self) -> bool:
        return self.status == "active"

    @property
    def source_ref(self) -> str:
        return str(self.source.get("ref") or "")

    @property
    def replaced_ids(self) -> list[str]:
        return [*filter(None, [self.supersedes]), *self.also_supersedes]

    @property
    def standing_endorsements(self) -> list[Endorsement]:
        """Return the endorsements that were given to the present body."""
        return [endorsement for endorsement in self.trust.endorsements if not endorsement.outdated]

    @property
    def endorsement_notes(self) -> list[str]:
        return [endorsement.note for endorsement in self.standing_endorsements if endorsement.note.strip()]


class ScopedItem(NamedTuple):
    """This is an item with the scope that serves it."""

    scope: Scope
    item: Item


def new_id() -> str:
    return f"k-{secrets.token_hex(4)}"


def new_item(content: str, *, agent: str, project: str, **fields: Any) -> Item:
    """Return a local item with every field that other readers of the format expect. `fields` override defaults."""
    stamp = clock.now()
    item = Item.model_validate(
        {
            "id": new_id(),
            "type": "memory",
            "kind": "note",
            "content": content,
            "why": "",
            "tags": [],
            "scope": "local",
            "project": project,
            "source": {"system": "manual", "ref": ""},
            "created_by": agent,
            "created_at": stamp,
            "updated_at": stamp,
            "status": "active",
            "trust": {"recalls": 0, "endorsements": [], "projects": [project]},
        }
        | {name: value for name, value in fields.items() if value}
    )
    return within_limits(item)


def within_limits(item: Item) -> Item:
    """Return the item, or raise an error that names the limit which it passes."""
    if not item.content.strip():
        raise CambiumError("The content is empty. Say what was learned.")
    if len(item.tags) > limits.TAGS:
        raise CambiumError(f"There are {len(item.tags):,} tags; the limit is {limits.TAGS}. Keep the useful ones.")
    if len(item.asks) > limits.ASKS:
        raise CambiumError(f"There are {len(item.asks):,} asks; the limit is {limits.ASKS}. Two or three will do.")
    if (longest := max(map(len, item.asks), default=0)) > limits.ASK_CHARACTERS:
        raise CambiumError(f"An ask has {longest:,} characters; the limit is {limits.ASK_CHARACTERS}. Shorten it.")
    check_size(item.content, item.why, item.valid_while, item.example, *item.tags, *item.asks)
    check_size(item.kind)
    return item


def check_size(*texts: str) -> None:
    size = sum(len(text.encode(errors="replace")) for text in texts)
    if size > limits.ITEM_BYTES:
        raise CambiumError(
            f"The text is {size:,} bytes; the limit for an item is {limits.ITEM_BYTES // 1024} KB. "
            "Split it into notes of one topic each."
        )
