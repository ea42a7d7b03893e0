"""A bounded log of JSON lines that any number of processes can append to."""

import os
from contextlib import suppress
from typing import Generic, TypeVar

from pydantic import TypeAdapter, ValidationError

from cambium.config.home import Home
from cambium.config.kept_file import KeptFile

Entry = TypeVar("Entry")
_LOCK_SECONDS = 5


class LineLog(Generic[Entry]):
    """Two files: a full one is renamed over the older one, so nothing is ever rewritten."""

    def __init__(self, name: str, entry: type[Entry], bytes_per_file: int) -> None:
        self._name = name
        self._entries = TypeAdapter(entry)
        self._bytes_per_file = bytes_per_file

    def append(self, home: Home, entry: Entry) -> None:
        older, newer = self._files(home)
        with newer.locked(_LOCK_SECONDS):
            size, last_byte = _ending(newer)
            if size >= self._bytes_per_file:
                newer.move_to(older)
            # A crash or a full disk may have cut the last line short.
            opening = b"" if last_byte in (b"", b"\n") else b"\n"
            newer.append(opening + self._entries.dump_json(entry, exclude_defaults=True) + b"\n")

    def read(self, home: Home) -> tuple[list[Entry], int]:
        """The entries, oldest first, and how many lines could not be read."""
        entries, unreadable = [], 0
        for file in self._files(home):
            file.recover()
            lines = (line.decode("utf-8-sig", errors="replace") for line in (file.read() or b"").splitlines())
            for line in filter(str.strip, lines):
                try:
                    entries.append(self._entries.validate_json(line))
                except ValidationError:
                    unreadable += 1
        return entries, unreadable

    def _files(self, home: Home) -> tuple[KeptFile, KeptFile]:
        return home.kept(f"{self._name}.old.jsonl"), home.kept(f"{self._name}.jsonl")


def _ending(log: KeptFile) -> tuple[int, bytes]:
    with suppress(FileNotFoundError), log.open() as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - 1))
        return size, file.read(1)
    return 0, b""
