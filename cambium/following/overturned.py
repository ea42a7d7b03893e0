"""This tells whether a commit's change still stands. It runs only for the commits that a recall shows."""

from functools import lru_cache

from cambium.base.errors import CambiumError
from cambium.following import anchors, terms
from cambium.following.repository import Repository

_ABSENT = "", 0
_MOST_SOUGHT = 100


@lru_cache(maxsize=4_096)
def reason(repository: Repository, head: str, commit: str, paths: tuple[str, ...], message: str) -> str:
    """Return why the commit no longer describes the files at `head`. It is empty if git cannot tell."""
    if commit == head or not paths:
        return ""
    try:
        before, after, now = _versions(repository, head, commit, paths)
    except CambiumError:
        return ""
    if after == now:
        return ""
    old_lines, new_lines, lines_now = _lines(before), _lines(after), _lines(now)
    # A line with no words, such as a closing bracket, says nothing of the change.
    added, removed = (set(filter(anchors.words, lines)) for lines in (new_lines - old_lines, old_lines - new_lines))
    if not added:
        return (
            "What this commit removed has since been put back." if 2 * len(removed & lines_now) > len(removed) else ""
        )
    if not (changed := added - lines_now):
        return ""
    if lost := terms.lost(message, b"\n".join(sorted(changed)), now):
        return f"This commit's change no longer stands: {terms.listed(lost)} has since left the files that it changed."
    if 2 * len(changed) > len(added) and 2 * _count_missing(changed, now) > len(added):
        return "This commit's change no longer stands: most of the lines that it wrote have since changed."
    return ""


def _versions(repository: Repository, head: str, commit: str, paths: tuple[str, ...]) -> list[bytes]:
    """Return the text of all the files together: before the commit, after it, and now."""
    blobs = repository.blobs([f"{revision}:{path}" for revision in (f"{commit}^", commit, head) for path in paths])
    files = []
    for path in paths:
        before, after, now = (blobs.get(f"{revision}:{path}", _ABSENT) for revision in (f"{commit}^", commit, head))
        if after != _ABSENT and now == _ABSENT:
            renamed = f"{head}:{repository.latest_name(commit, head, path)}"
            now = repository.blobs([renamed]).get(renamed, _ABSENT)
        is_unknown = repository.is_partial and _ABSENT in (before, after, now)
        if not is_unknown and max(before[1], after[1], now[1]) <= anchors.SAMPLED_BYTES:
            files.append((before, after, now))
    if all(after == now for _, after, now in files):
        return [b""] * 3
    data = dict(repository.read({blob: size for versions in files for blob, size in versions if blob}))
    texts = [[data.get(blob, b"") for blob, _ in versions] for versions in files]
    texts = [versions for versions in texts if not any(b"\0" in text for text in versions)]
    return [b"\n".join(versions[moment] for versions in texts) for moment in range(3)]


def _lines(text: bytes) -> set[bytes]:
    return set(map(bytes.strip, text.splitlines()))


def _count_missing(lines: set[bytes], text: bytes) -> int:
    """Count the lines that the text lacks, however it wraps, indents or quotes them."""
    words = b" %b " % anchors.words(text)
    sample = sorted(lines)[:: len(lines) // _MOST_SOUGHT + 1]  # each is a scan of the whole text
    return len(lines) * sum(b" %b " % anchors.words(line) not in words for line in sample) // len(sample)
