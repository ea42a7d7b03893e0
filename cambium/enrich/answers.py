"""This finds the asks in whatever a model wrote, and decides which of them are worth keeping."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from cambium.base import limits
from cambium.base.text import encodable
from cambium.enrich.prompt import prompt_for
from cambium.llm.model import ENVELOPES, json_values, plain_answer
from cambium.notes.items import Item
from cambium.notes.secret_check import secret_kinds
from cambium.runtime import documents
from cambium_index.document import Filter
from cambium_index.scoring.candidates import QueryEncoder, retrieve
from cambium_index.storage.corpus import Corpus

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
MOST_ASKS = 5
_FEWEST_LETTERS = 4
_GARBLED = re.compile(r"[\x00-\x1f\x7f-\x9f\ufffd]")
_ABOUT_THE_PROMPT = re.compile(r"(?i)\b(?:the|this) (note|text above|problem above)\b")
_MARGIN = 0.1  # by which a rival must lead, since an ask helps most where its item is a close second
_UNRELATED = 0.1  # by meaning; by keyword, a good ask may have nothing in common with its item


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


class Fit(NamedTuple):
    own: float
    rival: float  # of the best other item
    by_meaning: bool


def well_formed(item: Item, asks: Iterable[str], dropped: Counter[str]) -> list[str]:
    """The distinct ones that could be someone's query. It counts the others in `dropped`, by reason."""
    prompt = _words(prompt_for([item]))
    kept: dict[str, str] = {}
    for ask in asks:
        if len(kept) == MOST_ASKS:
            break
        if fault := _fault(ask, item, prompt):
            dropped[fault] += 1
        else:
            kept.setdefault(_words(ask), ask)
    return list(kept.values())


def fitting(
    corpus: Corpus, encoder: QueryEncoder | None, found: Mapping[str, list[str]]
) -> tuple[dict[str, list[str]], Counter[str]]:
    """Of the asks by item, those that point at their own item; and how many did not, by reason."""
    uses = Counter(_words(ask) for asks in found.values() for ask in asks)
    kept: dict[str, list[str]] = {item_id: [] for item_id in found}
    dropped: Counter[str] = Counter()
    for item_id, asks in found.items():
        for ask in asks:
            own, rival, by_meaning = fit(corpus, encoder, item_id, ask)
            if rival > own + _MARGIN:
                dropped["fits_another_item"] += 1
            elif (by_meaning and own < _UNRELATED) or (uses[_words(ask)] > 1 and own <= rival):
                dropped["off_topic"] += 1
            else:
                kept[item_id].append(ask)
    return kept, dropped


def fit(corpus: Corpus, encoder: QueryEncoder | None, item_id: str, ask: str) -> Fit:
    """By likeness and not by relevance, which sinks for every item when the words differ."""
    own_row = documents.without_history(Filter(keys=frozenset([item_id])))
    found = retrieve(corpus, ask, encoder, wanted=own_row)[0]
    own, rivals = found.likeness[found.passes_filter], found.likeness[found.is_rival & ~found.passes_filter]
    return Fit(float(own.max(initial=0)), float(rivals.max(initial=0)), found.vector is not None)


def _fault(ask: str, item: Item, prompt: str) -> str:
    is_text = sum(map(str.isalpha, ask)) >= _FEWEST_LETTERS and not _GARBLED.search(ask)
    if len(ask) > limits.ASK_CHARACTERS or not is_text:
        return "malformed"
    if secret_kinds(ask):
        return "holds_a_secret"
    if _words(ask) in prompt:
        return "copied"
    is_about_the_prompt = (named := _ABOUT_THE_PROMPT.search(ask)) and named[1].lower() not in item.content.lower()
    return "off_topic" if is_about_the_prompt else ""


def _words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))
