"""Changes the value of a JSON text, keeping the characters of every part that did not change."""

import json
import re
from dataclasses import dataclass
from typing import Any

_SPACE = re.compile(r"[ \t\r\n]*")
_INDENT = re.compile(r"^[ \t]+(?=\S)", re.MULTILINE)
_DECODER = json.JSONDecoder()


def parse(text: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_without_repeats) if text.strip() else {}
    except json.JSONDecodeError as error:
        cause = error.msg
        if text.startswith(("//", "/*", "#"), error.pos):
            cause = "JSON allows no comment"
        elif text.startswith(("}", "]"), error.pos) and text[: error.pos].rstrip().endswith(","):
            cause = "JSON allows no comma before a closing bracket"
        raise ValueError(f"{cause} (line {error.lineno}, column {error.colno})") from None


def rewrite(text: str, value: dict[str, Any]) -> str:
    """New parts are laid out like their neighbours."""
    if not text.strip():
        text = "{}\n"
    start = _skip(text, 0)
    old, end = _DECODER.raw_decode(text, start)
    indent = _INDENT.search(text, start)
    on_one_line = bool(old) and "\n" not in text[start:end]
    layout = _Layout(text, indent.group() if indent else "  ")
    return text[:start] + layout.changed(start, value, "" if on_one_line else "\n") + text[end:]


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"the key {key!r} appears twice in one object")
        members[key] = value
    return members


@dataclass(frozen=True)
class _Member:
    key: str  # empty in an array
    value: Any
    lead: str  # the white space before it
    label: str  # the key and its colon, as written
    start: int  # of the value
    end: int
    trail: str  # the white space before its comma or the closing bracket


@dataclass(frozen=True)
class _Layout:
    """A `margin` is the line break and indentation of a value's first line, or empty where values share a line."""

    text: str
    indent: str

    def changed(self, start: int, value: Any, margin: str) -> str:
        old, end = _DECODER.raw_decode(self.text, start)
        if old == value:
            return self.text[start:end]
        if not (old and value and isinstance(old, dict | list) and type(old) is type(value)):
            return self._fresh(value, margin)
        members = self._members(start)
        last = members[-1]
        parts = []
        for key, member in value.items() if isinstance(value, dict) else (("", member) for member in value):
            same = (held for held in members if (held.key == key if isinstance(value, dict) else held.value == member))
            if held := next(same, None):
                members.remove(held)
                kept = self.changed(held.start, member, _margin(held.lead))
                parts.append(held.lead + held.label + kept + ("" if held is last else held.trail))
            else:
                label = f"{json.dumps(key, ensure_ascii=False)}: " if isinstance(value, dict) else ""
                lead = _margin(last.lead) or (" " if parts else last.lead)
                parts.append(lead + label + self._fresh(member, _margin(lead)))
        return self.text[start] + ",".join(parts) + last.trail + self.text[end - 1]

    def _fresh(self, value: Any, margin: str) -> str:
        return json.dumps(value, ensure_ascii=False, indent=self.indent if margin else None).replace("\n", margin)

    def _members(self, start: int) -> list[_Member]:
        text, members, position = self.text, [], start
        while text[position] not in "]}":
            first = value_start = _skip(text, position + 1)
            key = ""
            if text[start] == "{":
                key, key_end = _DECODER.raw_decode(text, first)
                value_start = _skip(text, _skip(text, key_end) + 1)
            value, end = _DECODER.raw_decode(text, value_start)
            lead, position = text[position + 1 : first], _skip(text, end)
            members.append(_Member(key, value, lead, text[first:value_start], value_start, end, text[end:position]))
        return members


def _margin(lead: str) -> str:
    return lead[lead.rindex("\n") :] if "\n" in lead else ""


def _skip(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    assert space is not None  # it matches the empty string too
    return space.end()
