"""These are small helpers for users' text."""

import re
from typing import Any

_SURROGATE = re.compile("[\ud800-\udfff]")
_PRINTED_LIST = re.compile(r"""\s*\[(?=\s*\]|[^\[\]]*[,'"])[^\[\]]*\]\s*""")  # ['a', 'b'] or [a, b], but not [wip]
_MEMBER = re.compile(r"""'([^']*)'|"([^"]*)"|([^,\s][^,]*)""")
_MOST_REPAIRED = 1_000_000  # characters; no item is near that, and the repair takes a hundred bytes for each


def encodable(value: Any) -> Any:
    """Return a JSON value with each lone surrogate replaced, since UTF-8 cannot carry one."""
    if isinstance(value, str):
        return value if value.isascii() else _SURROGATE.sub("\ufffd", value)
    if isinstance(value, dict):
        return {encodable(key): encodable(member) for key, member in value.items()}
    if isinstance(value, list):
        return [encodable(member) for member in value]
    return value


def split_tags(tags: str | list[str]) -> list[str]:
    """Return distinct tags in order. A string splits on commas and spaces, and a list's members only on commas."""
    if isinstance(tags, str):
        return distinct(_listed(tags) if _PRINTED_LIST.fullmatch(tags) else re.split(r"[,\s]+", tags))
    members = (_listed(text) if _PRINTED_LIST.fullmatch(text) else text.split(",") for text in tags)
    return distinct([tag for member in members for tag in member])


def _listed(printed: str) -> list[str]:
    return [tag for member in _MEMBER.findall(printed.strip()[1:-1]) for tag in "".join(member).split(",")]


def distinct(texts: list[str]) -> list[str]:
    return list(dict.fromkeys(text.strip() for text in texts if text.strip()))


def digest(*parts: str) -> str:
    """Return a short hash of some texts. It is stored in items, so it must never change."""
    import hashlib  # late, since every hook imports this file

    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:12]


def one_line(text: str, most: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= most else line[: most - 1] + "…"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def tidy(text: str) -> str:
    """Return text from a file in the form in which it is stored."""
    return repaired(encodable(text)).replace("\r\n", "\n").strip()


def repaired(text: str) -> str:
    """Return the text without mojibake, which is UTF-8 that was once read as cp1252 or the like."""
    if text.isascii() or len(text) > _MOST_REPAIRED:
        return text
    from cambium.base import mojibake  # late, since it loads ftfy

    return mojibake.repaired(text)
