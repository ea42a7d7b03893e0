"""This tells whether a commit's change still stands. It runs only for the commits that a recall shows."""

from functools import lru_cache

from cambium.base.errors import CambiumError
from cambium.following import anchors, terms
from cambium.following.repository import Repository

_ABSENT = "", 0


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
    old_lines, new_lines = _lines(before), _lines(after)
    added, removed = new_lines - old_lines, old_lines - new_lines
    if not added:
        return "What this commit removed has since been put back." if _mostly_in(removed, now) else ""
    if not (changed := added - _lines(now)):
        return ""
    if lost := terms.lost(message, b"\n".join(sorted(changed)), now):
        return f"This commit's change no longer stands: {terms.listed(lost)} has since left the files that it changed."
    if not _mostly_in(added, now):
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
    return set(map(bytes.strip, text.splitlines())) - {b""}


def _mostly_in(lines: set[bytes], text: bytes) -> bool:
    """Tell whether at least half of the lines are in the text, however they are wrapped, indented or quoted now."""
    missing = lines - _lines(text)
    if 2 * len(missing) <= len(lines):
        return bool(lines)
    words = b" %b " % anchors.words(text)
    return 2 * sum(b" %b " % anchors.words(line) not in words for line in missing if anchors.words(line)) <= len(lines)
