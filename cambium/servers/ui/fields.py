"""This turns an item's fields into the texts of a form, and those back into a tool's arguments."""

import hashlib
import json
from collections.abc import Mapping

from cambium.base.text import encodable
from cambium.notes.items import Item

LABELS = {
    "content": "Text",
    "why": "Why",
    "valid_while": "Holds while",
    "example": "Example",
    "asks": "Asked as",
    "tags": "Tags",
    "files": "Files",
    "kind": "Kind",
    "type": "Type",
    "status": "Status",
}
EDITABLE = ("content", "why", "valid_while", "asks", "tags", "files")
_SEPARATORS = {"asks": "\n", "files": "\n", "tags": ", "}


def as_text(value: object, name: str = "") -> str:
    """Turn any stored value into text, since files are edited by hand."""
    if isinstance(value, list) and name in _SEPARATORS:
        return _SEPARATORS[name].join(map(as_text, value))
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)


def texts(item: Item, files: list[str]) -> dict[str, str]:
    """`files` are the item's, under their present names."""
    return {name: as_typed(as_text(files if name == "files" else getattr(item, name), name)) for name in LABELS}


def as_typed(text: str) -> str:
    """Return what comes back from a browser that was given this text, but with plain line ends."""
    return str(encodable(text)).replace("\r\n", "\n").replace("\r", "\n").replace("\0", "\ufffd")


def marks(shown: Mapping[str, str]) -> str:
    """A form carries these, to tell later which of its fields the person edited."""
    return " ".join(_mark(name, shown[name]) for name in EDITABLE)


def edited(typed: Mapping[str, str], carried_marks: str) -> dict[str, str]:
    return {name: text for name, text in typed.items() if _mark(name, text) not in carried_marks.split()}


def arguments(typed: Mapping[str, str]) -> dict[str, object]:
    return {name: text.split(_SEPARATORS[name][0]) if name in _SEPARATORS else text for name, text in typed.items()}


def _mark(name: str, text: str) -> str:
    return hashlib.sha256(f"{name} {text}".encode()).hexdigest()[:12]
