"""This finds the asks in whatever a model wrote: JSON or a list, amid chatter, code fences and reasoning."""

import re
from collections.abc import Iterator, Sequence

from cambium.base import limits
from cambium.base.text import encodable
from cambium.llm.model import ENVELOPES, json_values, plain_answer

_ASK_KEY = re.compile(r"(?i)(?:\w+_)?(?:asks?|questions?|query|queries|q|text)_?\d*")
_GROUP_KEYS = ("items", "notes", "results", "answers", "data")
_ID_KEYS = ("id", "item_id", "note_id", "note", "key")
_MARK = re.compile(r"(?i)(?:[-*•]\s+|\(?\d{1,2}[.)、](?!\d)\s*|(?:q|question|ask)\s*\d*\s*[:.]\s*)+")
_QUESTION_MARKS = ("?", "\uff1f", "\u061f")
_CHATTER = re.compile(
    r"(?i)(?:sure|certainly|of course|okay|sorry|i'm sorry|i am sorry|i apologi[sz]e|as an ai)\b|here (?:is|are)\b"
    r"|(?:would you like|do you want|shall i|let me know|anything else|(?:i )?hope th|how can i (?:help|assist) you)"
    r"|(?:can|could) you (?:please )?(?:provide|clarify|share)\b"
)
_BARE_LINES = range(2, limits.ASKS + 1)

Found = Iterator[tuple[str, str]]  # an id and an ask


def asks_in(answer: str, ids: Sequence[str]) -> dict[str, list[str]]:
    """Return the asks by id, for those of `ids` that have any."""
    found: dict[str, list[str]] = {}
    for item_id, ask in _in_text(answer, ids):
        found.setdefault(item_id, []).append(" ".join(encodable(ask).split()))
    return found


def _in_text(text: str, ids: Sequence[str]) -> Found:
    text = plain_answer(text)
    owner = ids[0] if len(ids) == 1 else None
    values = list(_json_values(text))
    found = [pair for value in values for pair in _in_json(value, ids, owner)]
    yield from found
    if not found and not any(isinstance(value, dict) for value in values):
        yield from _in_lines(text, ids, owner)


def _json_values(text: str) -> Iterator[object]:
    """Yield the JSON values, but not those that an ask only quotes."""
    for value, start, end in json_values(text):
        line = text[text.rfind("\n", 0, start) + 1 : start]
        if not (_MARK.match(line.strip()) or text[end:].partition("\n")[0].endswith(_QUESTION_MARKS)):
            key = re.search(r'"([^"]+)"\s*:\s*$', line)
            yield {key[1]: value} if key else value


def _in_json(value: object, ids: Sequence[str], owner: str | None) -> Found:
    if isinstance(value, str) and owner is not None:
        yield from ((owner, _unmarked(line)) for line in value.splitlines())
    elif isinstance(value, list):
        for member in value:
            yield from _in_json(member, ids, owner)
    elif isinstance(value, dict) and not (value.get("is_error") or value.get("error")):
        if (name := next((value[key] for key in _ID_KEYS if key in value), None)) is not None:
            is_numbered_ask = isinstance(name, int) and len(ids) == 1
            if not ("choices" in value or is_numbered_ask or (owner := _named(str(name), ids))):
                return
        own = [pair for key, member in value.items() for pair in _in_member(key, member, ids, owner)]
        wrapped = (_unwrapped(value[key], ids, owner) for key in ENVELOPES if key in value)
        yield from own or next(filter(None, wrapped), [])


def _in_member(key: str, member: object, ids: Sequence[str], owner: str | None) -> Found:
    if named := _named(key, ids):
        yield from _in_json(member, ids, named)
    elif _ASK_KEY.fullmatch(key) or key in _GROUP_KEYS:
        yield from _in_json(member, ids, owner)


def _unwrapped(member: object, ids: Sequence[str], owner: str | None) -> list[tuple[str, str]]:
    return list(_in_text(member, ids) if isinstance(member, str) else _in_json(member, ids, owner))


def _named(name: str, ids: Sequence[str]) -> str | None:
    """Return the id that a name stands for. Some models number the notes, though they were asked for ids."""
    return name if name in ids else {str(place): item_id for place, item_id in enumerate(ids, 1)}.get(name)


def _in_lines(text: str, ids: Sequence[str], owner: str | None) -> Found:
    """With several notes, a line that names one starts its list."""
    lines: dict[str | None, list[str]] = {}
    for line in (line.replace("**", "").strip() for line in text.splitlines()):
        if named := next((item_id for item_id in ids if _heads(line, item_id)), None):
            owner, line = named, line.partition(named)[2].lstrip("\"'`]>:|- \t")
        is_layout = line.startswith(("```", "<", "#")) or line.endswith((":", "[", "{"))
        if re.search(r"\w", line) and not is_layout and not _CHATTER.match(line):
            lines.setdefault(owner, []).append(line)
    for item_id in ids:
        yield from ((item_id, _unmarked(line)) for line in _listed(lines.get(item_id, [])))


def _heads(line: str, item_id: str) -> bool:
    return bool(re.match(rf"(?i)\W*(?:(?:note|id)\W+)*(?-i:{re.escape(item_id)})(?:\W*$|[\"'`\]]?\s*[:|\t])", line))


def _listed(lines: list[str]) -> list[str]:
    """Return a list's members, or else the questions, or else a few phrases, which unlike prose have no full stop."""
    if marked := [line for line in lines if _MARK.match(line)]:
        return marked
    phrases = [line for line in lines if not line.endswith((".", "!"))]
    if len(phrases) == len(lines) and len(lines) in _BARE_LINES:
        return lines
    return [line for line in lines if _unmarked(line).endswith(_QUESTION_MARKS)]


def _unmarked(line: str) -> str:
    line = line.strip()
    line = line[mark.end() :] if (mark := _MARK.match(line)) else line
    quoted = re.fullmatch(r"""["“'](.*)["”'],?""", line)
    return quoted[1] if quoted else line
