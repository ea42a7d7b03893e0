"""A large store's analysed texts, saved so that the next process need not analyse them again.

It is gzipped JSON lines: a header with the totals, then a line for each document. Gzip's checksum tells damage.
"""

import gzip
import hashlib
import json
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from cambium_models.system import files

NAME = "keywords.jsonl.gz"


class Analysed(NamedTuple):
    spaced: str  # " term  term "
    length: int


@dataclass(frozen=True)
class Saved:
    """The totals cover both the current and the outdated documents."""

    frequencies: dict[str, int]
    word_uses: dict[str, int]
    current: dict[int, Analysed]  # by row
    outdated: list[tuple[str, Analysed]]  # the text of each document that has since changed or gone


def read(path: Path, row_of: Callable[[str, str], int | None]) -> Saved | None:
    """None if it is absent, damaged or from another analysis. `row_of` finds a document by its key and its text."""
    with suppress(OSError, EOFError, zlib.error, ValueError, LookupError, TypeError), gzip.open(path) as file:
        header = json.loads(file.readline())
        if header["analysis"] != _fingerprint():
            return None
        saved = Saved(header["frequencies"], header["word_uses"], {}, [])
        for key, text, spaced, length in map(json.loads, file):
            if (row := row_of(key, text)) is None:
                saved.outdated.append((text, Analysed(spaced, length)))
            else:
                saved.current[row] = Analysed(spaced, length)
        return saved
    return None


def write(
    path: Path,
    frequencies: Mapping[str, int],
    word_uses: Mapping[str, int],
    documents: Iterable[tuple[str, str, Analysed]],
) -> None:
    """It only saves time, so it is left undone if another process is at it, or if the disk refuses."""
    header = {"analysis": _fingerprint(), "frequencies": frequencies, "word_uses": word_uses}
    lines = [json.dumps(header), *(json.dumps([key, text, *analysed]) for key, text, analysed in documents), ""]
    with suppress(OSError), files.locked(path.with_suffix(".lock"), timeout=0):
        files.replace(path, gzip.compress("\n".join(lines).encode(), compresslevel=1))


@cache
def _fingerprint() -> str:
    """Of all that decides the file's content, so that no release has to remember to raise a version number."""
    modules = "analysis", "keyword_file", "sparse", "spelling"
    code = b"".join(Path(__file__).with_stem(name).read_bytes() for name in modules)
    libraries = version("tantivy"), version("regex"), unicodedata.unidata_version
    return hashlib.sha256(code + repr(libraries).encode()).hexdigest()
