"""The names under which exports, sheets and front matter hold the parts of a record."""

from cambium.importers.record import Record
from cambium.notes.items import ItemType
from cambium.parsers.fields import Fields

BODY = ("content", "text", "body", "memory", "note")
TITLE = ("title", "name", "summary")
_TYPES: dict[str, ItemType] = {"need": "need", "skill": "skill"}
_URL_CHARACTERS = 2_000


def record_of(fields: Fields, content: str, *, slot: str, where: str, ref: str) -> Record:
    """A record with every optional field that these fields hold."""
    link = fields.text("url", "link", "source_url", "href")[:_URL_CHARACTERS]
    is_web = link.lower().startswith(("https://", "http://"))  # clients make a link of `url`
    return Record(
        slot=slot,
        where=where,
        content=content,
        ref=ref,
        why=fields.text("why", "reason", "rationale", "context"),
        type=_TYPES.get(fields.text("type").casefold(), "memory"),
        kind=fields.text("kind", "type", "category") or "note",
        tags=fields.tags,
        asks=fields.texts("asks", "retrieval_hints"),
        valid_while=fields.text("valid_while"),
        time=fields.text("timestamp", "created_at", "ts", "time", "date"),
        retired=fields.retired,
        url=link if is_web else "",
        details="" if is_web else link,
    )
