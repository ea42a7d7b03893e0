"""This changes the value of a TOML text, keeping its comments, order and spelling."""

import re
import tomllib
from collections.abc import Iterator, MutableMapping
from contextlib import suppress
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable, Table

_HEADER = re.compile(r"(?:^\n)?^[ \t]*\[[^\[\]\n]+\][ \t]*(?:\n|\Z)", re.MULTILINE)


def parse(text: str) -> dict[str, Any]:
    return tomllib.loads(text)


def rewrite(text: str, value: dict[str, Any]) -> str:
    """Return the gentlest edit that a second parser reads back as `value`."""
    for candidate in _edits(text, value):
        with suppress(tomllib.TOMLDecodeError):
            if parse(candidate) == value:
                return candidate
    raise ValueError("its tables are arranged in a way that cannot be edited safely")


def _edits(text: str, value: dict[str, Any]) -> Iterator[str]:
    # tomlkit takes the comments above a table's header to belong to the table before. So that they stay where they
    # are, a new table goes at the end, and an unwanted one is emptied and then loses its header.
    old = parse(text)
    gap = "" if not text else "\n" if text.endswith("\n") else "\n\n"
    yield text + gap + tomlkit.dumps(_added(old, value))
    with suppress(TOMLKitError):
        yield _without_empty_tables(_edited(text, old, value, keep_headers=True), value)
    with suppress(TOMLKitError):
        yield _edited(text, old, value, keep_headers=False)


def _added(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    changed = {key: member for key, member in new.items() if old.get(key) != member}
    return {
        key: _added(old[key], member) if isinstance(old.get(key), dict) and isinstance(member, dict) else member
        for key, member in changed.items()
    }


def _edited(text: str, old: dict[str, Any], new: dict[str, Any], *, keep_headers: bool) -> str:
    def update(table: MutableMapping[str, Any], old: dict[str, Any], new: dict[str, Any]) -> None:
        for key in old.keys() - new.keys():
            if keep_headers and isinstance(old[key], dict) and not isinstance(table[key], InlineTable):
                update(table[key], old[key], {})
            else:
                del table[key]
        for key, member in new.items():
            if old.get(key) == member:
                continue
            if isinstance(old.get(key), dict) and isinstance(member, dict):
                update(table[key], old[key], member)
            else:
                table[key] = member if isinstance(table, Table) else _inline(member)

    document = tomlkit.parse(text)
    update(document, old, new)
    return document.as_string()


def _inline(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update({key: _inline(member) for key, member in value.items()})
    return table


def _without_empty_tables(text: str, wanted: dict[str, Any]) -> str:
    """Drop each header, with the blank line above it, that names a table which `wanted` does not have."""

    def kept(header: re.Match[str]) -> str:
        with suppress(tomllib.TOMLDecodeError):
            parse(text[: header.start()])  # fails at a line of an array or a string, which can look like a header
            if not _has_path(wanted, parse(header.group())):
                return ""
        return header.group()

    return _HEADER.sub(kept, text)


def _has_path(value: Any, path: dict[str, Any]) -> bool:
    if isinstance(value, list):  # the header is that of a table within an array of tables
        return True
    return all(isinstance(value, dict) and key in value and _has_path(value[key], rest) for key, rest in path.items())
