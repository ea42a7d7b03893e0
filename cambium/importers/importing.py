"""Reads a file or a folder through the named adapter. A new format is one more entry in ADAPTERS."""

import gc
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cambium.base.errors import CambiumError
from cambium.base.text import one_line
from cambium.importers import csv_file, json_file, markdown_file
from cambium.importers.record import GIVEN_TAGS, Batch, Problems, Record, digest
from cambium.importers.walking import Walk
from cambium.parsers import pages
from cambium.runtime.call import Call

_REPORT_EVERY = 5_000


@dataclass(frozen=True)
class Adapter:
    read: Callable[[Path, str, Problems], Iterator[Record]]  # the text is the file's name for users
    suffixes: tuple[str, ...] = ()  # of the files to take from a folder; with none it reads no folders
    is_export: bool = True  # an export may be partial, while a document holds all that its writer still means


ADAPTERS = {
    "json": Adapter(json_file.read),
    "markdown": Adapter(markdown_file.read, pages.SUFFIXES, is_export=False),
    "csv": Adapter(csv_file.read),
}


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pause garbage collection, since each pass would walk the millions of objects that an import keeps alive."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def read(call: Call, source: str, path: Path, tags: list[str], exclude: Sequence[str], problems: Problems) -> Batch:
    if source not in ADAPTERS:
        raise CambiumError(f"There is no adapter named {one_line(source, 60)!r}. Use one of: {', '.join(ADAPTERS)}.")
    if len(tags) > GIVEN_TAGS:
        raise CambiumError(f"There are {len(tags):,} tags; the limit is {GIVEN_TAGS}. Keep the useful ones.")
    adapter, space = ADAPTERS[source], call.space
    project = space.clone.worktree if space.clone else None
    batch = Batch(source, [], imported=True, numbered=adapter.is_export)
    is_folder = bool(adapter.suffixes) and path.is_dir()
    files = [path]
    if is_folder:
        walk = Walk(path, project, adapter.suffixes, exclude, space.settings.git_timeout)
        files, batch.excluded = walk.files(problems), walk.excluded
        if not (files or problems.skipped):
            left = " and is not excluded" if walk.excluded else ""
            raise CambiumError(
                f"{path} holds no readable file that ends in {', '.join(adapter.suffixes)}{left}. Check the path."
            )
    elif exclude:
        problems.warn("`exclude` was not used: it leaves out files of a folder.")
    call.progress(0, 0, "Reading")
    for file in files:
        shared = file.relative_to(project) if project and file.is_relative_to(project) else None
        # The agent tells a file outside the project from a teammate's at the same path.
        place = digest(shared.as_posix()) if shared else digest(call.agent, str(file))
        name = (shared or file.relative_to(path.parent)).as_posix()
        try:
            for record in _with_distinct_slots(adapter.read(file, name, problems)):
                record.file, record.portable = place, shared is not None
                record.tags, record.given_tags = [*record.tags, "imported", source], tags
                batch.records.append(record.tidied())
                if (count := len(batch.records)) % _REPORT_EVERY == 0:
                    call.progress(count, 0, f"Read {count:,} records")
        except CambiumError as error:
            if not is_folder:
                raise
            problems.skip(name, str(error))
        else:
            if not adapter.is_export:
                batch.whole_files.add(place)
    return batch


def _with_distinct_slots(records: Iterator[Record]) -> Iterator[Record]:
    """Number each repeated slot, since a heading, question or id may come twice in a file, over different text."""
    seen: Counter[str] = Counter()
    for record in records:
        seen[record.slot] += 1
        if seen[record.slot] > 1:
            record.slot += f"\0{seen[record.slot]}"
        yield record
