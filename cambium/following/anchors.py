"""An anchor is a file that a note is about, with a sample of its lines from when the note was written or verified.

The sample is in the note, so it can be compared in a shallow clone, after a squash, or before the work is committed.
"""

import hashlib
import os
import posixpath
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from cambium.base import clock
from cambium.base.errors import CambiumError
from cambium.base.text import one_line
from cambium.notes.items import Item

MOST_FILES = 20
SAMPLED_BYTES = 1024 * 1024
_PATH_CHARACTERS = 1_000
_SAMPLE = 48  # lines
_DIGITS = 5
_WORD = re.compile(rb"[\w\x80-\xff]+")
_LINE_NUMBER = re.compile(r"(:\d+([:-]\d+)?|#L\d+(-L?\d+)?)$")


class Anchor(NamedTuple):
    path: str
    blob: str = ""  # at HEAD then
    lines: str = ""  # the sample
    existed: bool | None = None  # unknown if the file was added by hand
    verified: str = ""  # when it was verified by a release that takes no new sample
    uncommitted: bool = False  # the file had changes that `blob` lacks
    at: str = ""  # when the sample was taken
    text: str = ""  # what the note says now


def files_of(item: Item) -> list[str]:
    """Return the note's paths. Earlier releases kept any field named `files`, whatever it held."""
    given = (item.model_extra or {}).get("files")
    named = given if isinstance(given, list) else [given]
    paths = (posixpath.normpath(path) for path in named if isinstance(path, str) and "\0" not in path)
    return [path for path in paths if path.partition("/")[0] not in ("", ".", "..")]


def is_anchored(item: Item) -> bool:
    """Tell whether the fields are ours to write again, and not a user's own of the same names."""
    extra = item.model_extra or {}
    anchor = extra.get("anchor") or {}
    is_ours = isinstance(anchor, dict) and anchor.keys() <= {"at", "files"}
    return is_ours and bool(extra.get("files")) and extra["files"] == files_of(item)


def anchors_of(item: Item) -> list[Anchor]:
    if not (paths := files_of(item)):
        return []
    stored = _object((item.model_extra or {}).get("anchor"))
    # Promoting and generalizing stamp an item too, but nobody compares it with its files then.
    stamps = (str(stored.get("at") or item.created_at), item.promoted_at, item.revised_at)
    is_later = clock.seconds(item.last_verified) > clock.seconds(stamps[0]) and item.last_verified not in stamps
    verified = (item.last_verified or "") if is_later else ""
    seen = {path: _object(record) for path, record in _object(stored.get("files")).items()}
    bare = Anchor("", verified=verified, at=stamps[0], text=f"{item.content}\n{item.example}\n{item.valid_while}")
    return [_recorded(bare._replace(path=path), seen.get(path)) for path in paths]


def _recorded(anchor: Anchor, record: dict[str, Any] | None) -> Anchor:
    if record is None:
        return anchor
    blob, lines = str(record.get("blob", "")), str(record.get("lines", ""))
    return anchor._replace(blob=blob, lines=lines, existed=bool(record), uncommitted=bool(record.get("uncommitted")))


def fields(anchors: list[Anchor]) -> dict[str, Any]:
    """Return the fields in which an item stores these anchors."""
    records = {
        one.path: {"blob": one.blob, "lines": one.lines, **({"uncommitted": True} if one.uncommitted else {})}
        if one.existed
        else {}
        for one in anchors
    }
    return {"files": list(records), "anchor": {"at": clock.now(), "files": records} if records else {}}


def with_fields(item: Item) -> Item:
    """Spell out empty anchor fields, so that a revision can record that the item had no files, and be undone."""
    extra = item.model_extra or {}
    return item.changed(files=extra.get("files", []), anchor=extra.get("anchor", {}))


def sample(data: bytes) -> str:
    """Return the lowest hashes of the lines, which are a fair sample of them."""
    return "".join(sorted(_line_hashes(data))[:_SAMPLE])


def is_rewritten(lines: str, data: bytes) -> bool:
    """Tell whether over half of the sampled lines are gone. Adding to a file, or indenting it, rewrites nothing."""
    sampled = {lines[start : start + _DIGITS] for start in range(0, len(lines), _DIGITS)}
    return 2 * len(sampled - _line_hashes(data)) > len(sampled)


def in_repository(given: str, root: Path | None) -> str:
    """Return the path from the repository's top, which itself is "". As in git, it may start at the working folder."""
    if len(given) > _PATH_CHARACTERS or "\0" in given:
        raise CambiumError(f"{one_line(given, 80)!r} is not a path of up to {_PATH_CHARACTERS:,} characters.")
    path = given.strip()
    if not (root and os.path.lexists(root / path)):
        path = _LINE_NUMBER.sub("", path.replace("\\", "/"))
    if root:
        with suppress(OSError, ValueError):
            here = Path(path).absolute()
            if path.startswith(("/", "../")) or os.path.lexists(here):
                path = (
                    (here.resolve() if here.is_dir() else here.parent.resolve() / here.name)
                    .relative_to(root)
                    .as_posix()
                )
        if path.startswith("/") and not os.path.lexists(path) and os.path.lexists(root / path.lstrip("/")):
            path = path.lstrip("/")  # from the top, as in .gitignore
    path = posixpath.normpath(path)
    if path.partition("/")[0] in ("", ".."):
        raise CambiumError(f"{one_line(given, 200)} is outside the repository. Give a path from its top folder.")
    return "" if path == "." else path


def folders_above(path: str) -> Iterable[str]:
    return (path[:end] for end, character in enumerate(path) if character == "/")


def overlap(one: str, other: str) -> bool:
    """Tell whether the paths are the same, or one is a folder that holds the other."""
    return f"{one}/".startswith(f"{other}/") or other.startswith(f"{one}/")


def words(text: bytes) -> bytes:
    """Return the text without its punctuation and layout."""
    return b" ".join(_WORD.findall(text))


def _line_hashes(data: bytes) -> set[str]:
    lines = data[:SAMPLED_BYTES].removeprefix(b"\xef\xbb\xbf").splitlines()
    return {hashlib.sha256(line).hexdigest()[:_DIGITS] for line in map(words, set(lines)) if line}


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
