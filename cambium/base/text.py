"""Small helpers for users' text."""

import re
from typing import Any

_SURROGATE = re.compile("[\ud800-\udfff]")


def encodable(value: Any) -> Any:
    """A JSON value with each lone surrogate replaced, since UTF-8 cannot carry one."""
    if isinstance(value, str):
        return value if value.isascii() else _SURROGATE.sub("\ufffd", value)
    if isinstance(value, dict):
        return {encodable(key): encodable(member) for key, member in value.items()}
    if isinstance(value, list):
        return [encodable(member) for member in value]
    return value


def split_tags(tags: str | list[str]) -> list[str]:
    """Distinct tags in order. A string splits on commas and spaces; a list's members stay whole."""
    parts = re.split(r"[,\s]+", tags) if isinstance(tags, str) else tags
    return distinct(parts)


def distinct(texts: list[str]) -> list[str]:
    return list(dict.fromkeys(text.strip() for text in texts if text.strip()))


def one_line(text: str, most: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= most else line[: most - 1] + "…"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def tidy(text: str) -> str:
    """Text from a file, as it is stored."""
    return repaired(encodable(text)).replace("\r\n", "\n").strip()


def repaired(text: str) -> str:
    """The text without mojibake, which is UTF-8 that was once read as cp1252 or the like."""
    if text.isascii():
        return text
    from cambium.base import mojibake  # late, since it loads ftfy

    return mojibake.repaired(text)
