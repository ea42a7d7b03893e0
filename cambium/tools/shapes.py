"""These are the arguments and reply parts that several tools share."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any, Literal, NotRequired, TypedDict

from pydantic import AfterValidator, BeforeValidator, Field

from cambium.following.anchors import is_anchored
from cambium.notes import versions
from cambium.notes.items import Item, Scope
from cambium.notes.snapshot import Proposal
from cambium.writing.editing import Edited

_INTERNAL = (
    "line_runs",
    "typed_hash",
    "failures",
    "learned_asks",
    "merged_parts",
)  # of no use to a reader


def _sent_as_json(value: object) -> object:
    """Parse a list that came as its JSON text, as some clients send it."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _one_or_many(value: object) -> object:
    value = _sent_as_json(value)
    return [value] if isinstance(value, str) else value


ItemId = Annotated[str, Field(description="The item's id, such as k-1a2b3c4d")]
Version = Annotated[str, AfterValidator(str.strip), Field(description="The item's version, as you read it")]
TagList = Annotated[str | list[str], BeforeValidator(_sent_as_json)]
AskList = Annotated[Sequence[str], BeforeValidator(_one_or_many)]
PathList = AskList


class Proposed(TypedDict):
    """These fields are present when the change waits in a pull request."""

    via: NotRequired[Literal["pr"]]
    pr_url: NotRequired[str | None]
    branch: NotRequired[str]


class ItemReply(Proposed):
    status: str
    scope: Scope
    version: str
    item: dict[str, Any]


def shown(item: Item, scope: Scope) -> dict[str, Any]:
    """Return the whole item, with the fields that clients rely on even if its file leaves them out."""
    stored = {name: value for name, value in item.stored().items() if name not in _INTERNAL}
    if is_anchored(item):
        stored.pop("anchor", None)  # hashes of lines, which would only fill a reader's context
    trust = {"recalls": 0, "endorsements": [], "projects": []} | item.trust.stored()
    basics = item.model_dump(include={"id", "type", "kind", "content", "why", "tags", "project", "source", "status"})
    return basics | stored | {"scope": scope, "trust": trust}


def item_reply(status: str, edited: Edited) -> ItemReply:
    scope, item, proposal = edited
    version = versions.version(item)
    return {"status": status, "scope": scope, "version": version, "item": shown(item, scope), **proposed(proposal)}


def proposed(proposal: Proposal | None) -> Proposed:
    return Proposed(via="pr", pr_url=proposal["pr_url"], branch=proposal["branch"]) if proposal else Proposed()
