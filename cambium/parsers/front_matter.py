"""Reads the blocks of YAML or TOML at the top of a Markdown page, and the settings of site generators."""

import json
import re
import tomllib
from functools import lru_cache
from typing import Any

import yaml

from cambium.base import limits
from cambium.parsers.fields import Fields, as_text, plain_name
from cambium.parsers.page import Page, Skipped

_YAML = re.compile(r"\s*+---[ \t]*\n(?!\n)(.*?)^(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
_TOML = re.compile(r"\s*+\+\+\+[ \t]*\n(.*?)^\+\+\+[ \t]*$", re.DOTALL | re.MULTILINE)
_BARE_VALUE = re.compile(r"""^([ \t]*+(?:[\w-]++:|-)[ \t]++)([^\s'"\[|>].*)$""", re.MULTILINE)
_MOST_BLOCKS = 4
_MOST_ALIASES = 20
_PROSE_WORDS = 4
# Names that are read, or that steer a site or an agent. Under any other name, a sentence is part of the page's text.
_NOT_TEXT = re.compile(
    r"name|summary|why|reason|rationale|context|kind|type|categor(y|ies)|tags|asks|retrievalhints|validwhile|status"
    r"|timestamp|createdat|ts|time|date|deprecated(reason)?|globs|paths|applyto|deciders|decisionmakers|consulted"
    r"|informed|.*(title|label|description|keywords|authors?|tools|hint|alt)"
)


class _TooLarge(Exception):
    pass


class _Loader(yaml.BaseLoader):
    """A YAML loader that keeps every scalar as text, and obeys no tag."""

    aliases = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.aliases += self.check_event(yaml.AliasEvent)
        if self.aliases > _MOST_ALIASES:
            raise _TooLarge(f"it has over {_MOST_ALIASES} YAML aliases. Write the values out.")
        return super().compose_node(parent, index)


def take(text: str, name: str, page: Page) -> str:
    """Give the page its fields, and return the rest. Blank lines stand in for what is taken, so line numbers hold."""
    values: dict[str, Any] = {}
    kept, end = "", 0
    for _ in range(_MOST_BLOCKS):  # some sync tools put a block of their own above the writer's
        if not (found := _YAML.match(text, end) or _TOML.match(text, end)):
            break
        try:
            block = _parsed(found[1], is_toml=found.re is _TOML)
        except _TooLarge as error:
            page.skipped.append(Skipped(text.count("\n", 0, found.start(1)), "the front matter", str(error)))
            block = {}
        if end and not isinstance(block, dict):
            break  # a rule, and then a heading or a paragraph
        if block is None:
            page.warnings.append(f"The front matter of {name} is not valid, so it was read as text. Quote its values.")
        if isinstance(block, dict):
            values |= {key: value for key, value in block.items() if value}
            prose = "".join(f"{key}: {' '.join(value.split())}\n" for key, value in block.items() if _says(key, value))
        else:
            prose = found[1]
        above = text.count("\n", end, found.start(1))
        kept += "\n" * above + prose + "\n" * (found[1].count("\n") - prose.count("\n"))
        end = found.end()
    page.fields = Fields(values)
    return kept + text[end:]


def length(text: str) -> int:
    """Return the number of lines that the text's front matter takes."""
    found = _YAML.match(text) or _TOML.match(text)
    return found[0].count("\n") + 1 if found and re.match(r"[\w-]+ *[:=]", found[1]) else 0


@lru_cache(maxsize=32)  # every include of a site asks its one config
def setting(text: str, name: str) -> Any:
    """Return the value of the outermost key with this name in a YAML text, or None."""
    try:
        level = [yaml.load(text, _Loader)] if name in text else []
    except (yaml.YAMLError, _TooLarge, RecursionError):
        return None
    seen: set[int] = set()  # an alias repeats an object
    for value in level:
        if isinstance(value, dict) and name in value:
            return value[name]
        if isinstance(value, dict | list) and id(value) not in seen:
            seen.add(id(value))
            level.extend(value.values() if isinstance(value, dict) else value)
    return None


def _parsed(block: str, *, is_toml: bool) -> object:
    """Return the block's value, or None if it is not valid."""
    if len(block) > limits.ITEM_BYTES:
        raise _TooLarge(f"it is over {limits.ITEM_BYTES // 1024} KB. Move the data to a file of its own.")
    try:
        if is_toml:
            return _as_texts(tomllib.loads(block))
        try:
            return yaml.load(block, _Loader) or block
        except yaml.YAMLError:  # editors accept `globs: *.tsx` and `description: Use when: testing`
            quoted = _BARE_VALUE.sub(lambda line: line[1] + json.dumps(line[2].strip(), ensure_ascii=False), block)
            return yaml.load(quoted, _Loader)
    except (yaml.YAMLError, tomllib.TOMLDecodeError, RecursionError):
        return None


def _as_texts(value: object) -> object:
    """Return a TOML value with every scalar as text, which is how YAML is read."""
    if isinstance(value, dict):
        return {key: _as_texts(member) for key, member in value.items()}
    if isinstance(value, list):
        return list(map(_as_texts, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def _says(name: str, value: object) -> bool:
    if not isinstance(value, str) or _NOT_TEXT.fullmatch(plain_name(name)):
        return False
    is_lead_in = plain_name(name) in ("warning", "note", "important", "caution", "danger", "tip")
    return is_lead_in or len(f"{name} {as_text(value)}".split()) > _PROSE_WORDS
