"""A bounded log of JSON lines that any number of processes can append to."""

from contextlib import suppress
from typing import Generic, TypeVar

from pydantic import TypeAdapter, ValidationError

from cambium.base import files
from cambium.config.home import Home

Entry = TypeVar("Entry")
_LOCK_SECONDS = 5


class LineLog(Generic[Entry]):
    """Two files: a full one is renamed over the older one, so nothing is ever rewritten."""

    def __init__(self, name: str, entry: type[Entry], bytes_per_file: int) -> None:
        self._name = name
        self._entries = TypeAdapter(entry)
        self._bytes_per_file = bytes_per_file

    def append(self, home: Home, entry: Entry) -> None:
        home.create()
        path = home.path / f"{self._name}.jsonl"
        with files.locked(path.with_suffix(".lock"), _LOCK_SECONDS):
            with suppress(FileNotFoundError):
                if path.stat().st_size >= self._bytes_per_file:
                    path.replace(path.with_suffix(".old.jsonl"))
            with path.open("a+b") as file:
                file.seek(max(0, file.tell() - 1))
                # A crash or a full disk may have cut the last line short.
                opening = b"" if file.read(1) in (b"", b"\n") else b"\n"
                file.write(opening + self._entries.dump_json(entry, exclude_defaults=True) + b"\n")

    def read(self, home: Home) -> tuple[list[Entry], int]:
        """The entries, oldest first, and how many lines could not be read."""
        entries, unreadable = [], 0
        for suffix in (".old.jsonl", ".jsonl"):
            with suppress(FileNotFoundError):
                text = (home.path / f"{self._name}{suffix}").read_text(encoding="utf-8-sig", errors="replace")
                for line in filter(str.strip, text.split("\n")):
                    try:
                        entries.append(self._entries.validate_json(line))
                    except ValidationError:
                        unreadable += 1
        return entries, unreadable
