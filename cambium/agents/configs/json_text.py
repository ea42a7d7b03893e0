"""This changes the value of a JSON text, keeping the characters of every part that did not change."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

_SPACE = re.compile(r"[ \t\r\n]*")
_INDENT = re.compile(r"^[ \t]+(?=\S)", re.MULTILINE)
_DECODER = json.JSONDecoder()
_STRING = r'("(?:[^"\\\n]|\\.)*")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*(?s:.*?)\*/")
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*[\]}}])")
_REST_OF_LINE = re.compile(r"(?:[ \t]*/\*(?s:(?!\*/).)*\*/)*[ \t]*(?://[^\n]*)?(?=\r?\n)")


def parse(text: str, *, lenient: bool = False) -> Any:
    """Parse a text. `lenient` allows comments and trailing commas, as editors do."""
    text = _blanked(_blanked(text, _COMMENT), _TRAILING_COMMA) if lenient else text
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
    """Give a text a new value. New parts are laid out like their neighbours, and comments stay where they are."""
    if not _blanked(text, _COMMENT).strip():
        text = f"{text.rstrip()}\n{{}}\n".lstrip()
    code = _blanked(text, _COMMENT)
    layout = _Layout(text, code, _blanked(code, _TRAILING_COMMA))
    start = _skip(code, 0)
    old, end = _DECODER.raw_decode(layout.strict, start)
    on_one_line = bool(old) and "\n" not in text[start:end]
    return text[:start] + layout.changed(start, value, "" if on_one_line else "\n") + text[end:]


def _blanked(text: str, pattern: re.Pattern[str]) -> str:
    """Put spaces for what matches outside strings, so that every position stays the same."""
    return pattern.sub(lambda found: found[1] or re.sub(r"[^\n]", " ", found[0]), text)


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
    lead: str  # the white space and comments before it
    label: str  # the key and its colon, as written
    start: int  # of the value
    trail: str  # what stands before its comma
    remark: str  # a comment that ends its line


@dataclass(frozen=True)
class _Container:
    members: list[_Member]
    closing: str  # what stands before the closing bracket
    ends_in_comma: bool


@dataclass(frozen=True)
class _Layout:
    """A `margin` is the line break and indentation of a value's first line, or empty where values share a line."""

    text: str
    code: str  # the same without comments
    strict: str  # and without trailing commas

    def changed(self, start: int, value: Any, margin: str) -> str:
        old, end = _DECODER.raw_decode(self.strict, start)
        if old == value:
            return self.text[start:end]
        is_alike = isinstance(old, dict | list) and type(old) is type(value)
        has_comments = self.text[start:end] != self.code[start:end]
        if not (is_alike and (has_comments or (old and value))):
            return self._fresh(value, margin)
        container = self._container(start)
        inside = ""
        for piece in self._pieces(container, value, margin):
            # Nothing may follow a line comment on its line.
            is_in_comment = _blanked(inside + "x", _COMMENT).endswith(" ")
            inside += "\n" + piece if is_in_comment and not piece.lstrip("\r").startswith("\n") else piece
        return self.text[start] + inside + self.text[end - 1]

    def _pieces(self, container: _Container, value: Any, margin: str) -> Iterator[str]:
        members = container.members
        wanted = list(value.items()) if isinstance(value, dict) else [("", member) for member in value]
        held = _paired(members, wanted, by_key=isinstance(value, dict))
        gone = [member for member in members if member not in held]
        new_margin = _margin(members[-1].lead) if members else f"{margin or chr(10)}{self._indent}"
        if not members:  # so it holds comments
            yield container.closing.rstrip()
        for place, ((key, member), was) in enumerate(zip(wanted, held, strict=True)):
            comma = "," if place + 1 < len(wanted) or container.ends_in_comma else ""
            if was:
                while gone and gone[0].start < was.start:
                    yield from _comments(gone.pop(0))
                yield was.lead + was.label + self.changed(was.start, member, _margin(was.lead)) + was.trail
                yield comma + was.remark
            else:
                label = f"{json.dumps(key, ensure_ascii=False)}: " if isinstance(value, dict) else ""
                lead = new_margin or (" " if place else members[-1].lead.rpartition("/")[2])
                yield lead + label + self._fresh(member, new_margin) + comma
        for member in gone:
            yield from _comments(member)
        yield container.closing if members else margin or "\n"

    @property
    def _indent(self) -> str:
        found = _INDENT.search(self.code, _skip(self.code, 0))
        return found.group() if found else "  "

    def _fresh(self, value: Any, margin: str) -> str:
        return json.dumps(value, ensure_ascii=False, indent=self._indent if margin else None).replace("\n", margin)

    def _container(self, start: int) -> _Container:
        text, code, members, position, has_comma = self.text, self.code, [], start + 1, False
        while code[first := _skip(code, position)] not in "]}":
            key, value_start = "", first
            if text[start] == "{":
                key, key_end = _DECODER.raw_decode(code, first)
                value_start = _skip(code, _skip(code, key_end) + 1)
            value, end = _DECODER.raw_decode(self.strict, value_start)
            has_comma = code[comma := _skip(code, end)] == ","
            trail, after = (text[end:comma], comma + 1) if has_comma else ("", end)
            remark = found.group() if (found := _REST_OF_LINE.match(text, after)) else ""
            members.append(
                _Member(key, value, text[position:first], text[first:value_start], value_start, trail, remark)
            )
            position = after + len(remark)
        return _Container(members, text[position:first], has_comma)


def _paired(members: list[_Member], wanted: list[tuple[str, Any]], *, by_key: bool) -> list[_Member | None]:
    """Return, for each wanted member, the one that it was: in an array an equal one, or else the one in its place."""
    left, held = list(members), list[_Member | None]()
    for key, value in wanted:
        held.append(was := next((one for one in left if (one.key == key if by_key else one.value == value)), None))
        if was:
            left.remove(was)
    if not by_key:
        for place, member in enumerate(members[: len(held)]):
            held[place] = held[place] or (member if member in left else None)
    return held


def _comments(gone: _Member) -> Iterator[str]:
    """Give the comments around a member that is taken out."""
    return (text.rstrip() for text in (gone.lead, gone.trail, gone.remark) if text.strip())


def _margin(lead: str) -> str:
    return lead[lead.rindex("\n") : _skip(lead, lead.rindex("\n"))] if "\n" in lead else ""


def _skip(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    assert space is not None  # it matches the empty string too
    return space.end()
