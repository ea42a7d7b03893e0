"""Reads a file or a folder through the named adapter. A new format is one more entry in ADAPTERS."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from cambium.base.errors import CambiumError
from cambium.base.text import one_line
from cambium.runtime.call import Progress
from cambium.sources import csv_file, json_file, markdown_file
from cambium.sources.reading import checked_size, refuse_oversize
from cambium.sources.record import Batch, Notes, Record, digest

_NOT_NOTES = {".git", ".cambium", ".tox", ".pytest_cache", ".trash", "node_modules", "site-packages"}
_REPORT_EVERY = 5_000


@dataclass(frozen=True)
class Adapter:
    read: Callable[[Path, Notes], Iterator[Record]]
    suffixes: tuple[str, ...] = ()  # of the files to take from a folder; with none it reads no folders
    is_export: bool = True  # an export may be partial, while a document holds all that its writer still means


ADAPTERS = {
    "json": Adapter(json_file.read),
    "markdown": Adapter(markdown_file.read, markdown_file.SUFFIXES, is_export=False),
    "csv": Adapter(csv_file.read),
}


def read(source: str, path: Path, project: Path | None, reader: str, notes: Notes, progress: Progress) -> Batch:
    """`project` is the worktree, whose files teammates share; `reader` tells other files from a teammate's."""
    if source not in ADAPTERS:
        raise CambiumError(f"There is no adapter named {one_line(source, 60)!r}. Use one of: {', '.join(ADAPTERS)}.")
    adapter = ADAPTERS[source]
    is_folder = bool(adapter.suffixes) and path.is_dir()
    files = _files_in(path, adapter.suffixes, notes) if is_folder else [path]
    records: list[Record] = []
    places = set()
    progress(0, 0, "Reading")
    for file in files:
        shared = file.relative_to(project) if project and file.is_relative_to(project) else None
        place = digest(shared.as_posix()) if shared else digest(reader, str(file))
        try:
            for record in _with_distinct_slots(adapter.read(file, notes)):
                record.file, record.portable = place, shared is not None
                record.tags = [*record.tags, "imported", source]
                records.append(record.tidied())
                if len(records) % _REPORT_EVERY == 0:
                    progress(len(records), 0, f"Read {len(records):,} records")
        except CambiumError as error:
            if not is_folder:
                raise
            notes.skip(str(file.relative_to(path)), str(error))
        else:
            places.add(place)
    whole_files = frozenset(() if adapter.is_export else places)
    return Batch(source, records, imported=True, numbered=adapter.is_export, whole_files=whole_files)


def _files_in(folder: Path, suffixes: tuple[str, ...], notes: Notes) -> list[Path]:
    found = []
    size = 0
    for parent, folders, names in os.walk(
        folder, onerror=lambda error: notes.skip(error.filename, f"{error.strerror}.")
    ):
        folders[:] = sorted(set(folders) - _NOT_NOTES)
        for file in (Path(parent, name) for name in sorted(names) if name.lower().endswith(suffixes)):
            try:
                size += checked_size(file)
                found.append(file)
            except CambiumError as error:
                notes.skip(str(file.relative_to(folder)), str(error))
        refuse_oversize(size, str(folder))
    if not found:
        raise CambiumError(f"{folder} holds no readable file that ends in {', '.join(suffixes)}. Check the path.")
    return found


def _with_distinct_slots(records: Iterator[Record]) -> Iterator[Record]:
    """A heading, question or id may come twice in a file, over different text."""
    seen: Counter[str] = Counter()
    for record in records:
        seen[record.slot] += 1
        if seen[record.slot] > 1:
            record.slot += f"\0{seen[record.slot]}"
        yield record
