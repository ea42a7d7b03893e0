"""This tells whether a commit's change still stands. It runs only for the commits that a recall shows."""

from functools import lru_cache
from typing import NamedTuple

from cambium.base.errors import CambiumError
from cambium.following import anchors, terms
from cambium.following.repository import Repository

_ABSENT = "", 0
# A sweeping commit is judged by a part of it, so that no recall waits long.
_MOST_BYTES = 4 * 1024 * 1024
_MOST_RENAMED = 5
_MOST_SOUGHT = 100


class _File(NamedTuple):
    added: set[bytes]  # by the commit
    removed: set[bytes]
    text: bytes  # as it is now
    lines: set[bytes]


@lru_cache(maxsize=4_096)
def reason(repository: Repository, head: str, commit: str, paths: tuple[str, ...], message: str) -> str:
    """Return why the commit no longer describes the files at `head`. It is empty if git cannot tell."""
    try:
        files = _files(repository, head, commit, paths) if commit != head else []
    except CambiumError:
        return ""
    if not (added := sum(len(file.added) for file in files)):
        is_back = 2 * sum(len(file.removed & file.lines) for file in files) > sum(len(file.removed) for file in files)
        return "What this commit removed has since been put back." if is_back else ""
    changed = [(lines, file.text) for file in files if (lines := sorted(file.added - file.lines))]
    for lines, text in changed:
        if lost := terms.lost(message, b"\n".join(lines), text):
            return f"This commit's change no longer stands: {terms.listed(lost)} has since left a file that it changed."
    if 2 * sum(_count_missing(lines, text) for lines, text in changed) > added:
        return "This commit's change no longer stands: most of the lines that it wrote have since changed."
    return ""


def _files(repository: Repository, head: str, commit: str, paths: tuple[str, ...]) -> list[_File]:
    """Return the commit's text files, or none if they are all as it left them."""
    revisions = f"{commit}^", commit, head
    blobs = repository.blobs([f"{revision}:{path}" for revision in revisions for path in paths])
    chosen, room, renames = [], _MOST_BYTES, _MOST_RENAMED
    for path in paths:
        before, after, now = (blobs.get(f"{revision}:{path}", _ABSENT) for revision in revisions)
        if after != _ABSENT and now == _ABSENT:
            if (renames := renames - 1) < 0:
                continue
            renamed = f"{head}:{repository.latest_name(commit, head, path)}"
            now = repository.blobs([renamed]).get(renamed, _ABSENT)
        is_unknown = repository.is_partial and _ABSENT in (before, after, now)
        if not is_unknown and (size := before[1] + after[1] + now[1]) <= room:
            chosen.append((before, after, now))
            room -= size
    if all(after == now for _, after, now in chosen):
        return []
    data = dict(repository.read({blob: size for versions in chosen for blob, size in versions if blob}))
    texts = ([data.get(blob, b"") for blob, _ in versions] for versions in chosen)
    return [_file(*versions) for versions in texts if not any(b"\0" in text for text in versions)]


def _file(before: bytes, after: bytes, now: bytes) -> _File:
    old, new, present = (set(map(bytes.strip, text.splitlines())) for text in (before, after, now))
    # A line with no words, such as a closing bracket, says nothing of the change.
    return _File(set(filter(anchors.words, new - old)), set(filter(anchors.words, old - new)), now, present)


def _count_missing(lines: list[bytes], text: bytes) -> float:
    """Count the lines that the text lacks, however it wraps, indents or quotes them."""
    words = b" %b " % anchors.words(text)
    sample = lines[:: len(lines) // _MOST_SOUGHT + 1]
    return len(lines) * sum(b" %b " % anchors.words(line) not in words for line in sample) / len(sample)
