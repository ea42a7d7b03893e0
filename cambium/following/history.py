"""This turns the commits whose messages explain something into items."""

import re
from collections.abc import Iterator
from typing import Any

from cambium.base import clock, limits
from cambium.following.repository import Commit, Repository
from cambium.following.sources import HISTORY
from cambium.notes.items import Item
from cambium.notes.secret_check import masked
from cambium.notes.snapshot import Draft

_MOST_FILES = 200
_MESSAGE_CHARACTERS = limits.ITEM_BYTES // 8
_BODY_WORDS = 3
_BULLET_WORDS = 6  # a squashed branch lists its bare subjects
_WORD = re.compile(r"[\u3040-\u9fff]{2}|(?<![\w#/-])[^\W\d_]{2,}")
_BOT = re.compile(r"\[bot\]|\bbot\b|dependabot|\brenovate(bot)?\b|github-actions|semantic-release|greenkeeper", re.I)
_REVERTS = re.compile(r"This reverts commit\s+([0-9a-f]{7,64})\b[.,]?")
_REFERENCE = r"(?:[\w./-]*[#!]\d+|[A-Z]+-\d+|\d+|https?://\S+)"
_BOOKKEEPING = re.compile(
    r"\s*(?:(?:\w+-)+(?:by|id|url|ref|revision|position):.*|(?:cc|differential revision):.*"
    rf"|(?:fix(?:es)?|close[sd]?|resolves?|refs?|see(?: also)?|bug|issue|link|reverts|pr):?(?:[\s,]+{_REFERENCE})+\.?"
    r"|\(cherry picked from commit \w+\)|\W*generated with \[.*|\[(?:skip ci|ci skip)\]|-{3,})\s*",
    re.IGNORECASE,
)
_TRAILER = re.compile(r"(?:[\w]+(?:-\w+)+: .*|\w+: \S+|Fixes: [0-9a-f]{7,} .*)(?:\n[ \t]+.*)*\n?")


def derive(draft: Draft, repository: Repository, head: str, most: int, project: str) -> None:
    """Bring the draft to the newest commits of `head`. Only those that are new to it are read."""
    kept = draft.other_keys
    newest = repository.listed("--no-merges", f"--max-count={most + 1}", head) if head and most else []
    window = {commit[:12]: commit for commit in newest[:most]}
    # For each commit that was read: what it reverts.
    seen: dict[str, list[str]] = {short: targets for short, targets in kept.get("seen", {}).items() if short in window}
    for short in kept.get("seen", {}).keys() - seen.keys():
        draft.remove(f"c-{short}")
    commits = list(repository.commits([commit for short, commit in window.items() if short not in seen]))
    texts = {commit.id: text for commit in commits if (text := explanation(commit))}
    changes = repository.changes(list(texts))
    for commit in commits:
        seen[commit.id[:12]] = _REVERTS.findall(commit.message)
        if commit.id in texts:
            draft.put(_item(commit, texts[commit.id], [change.path for change in changes.get(commit.id, ())], project))
    reverted = dict(_reverted(window, seen))
    for short in reverted.keys() | kept.get("reverted", []):
        if item := draft.get(f"c-{short}"):
            draft.put(_marked(item, reverted.get(short, "")))
    kept.update(seen=seen, reverted=list(reverted), has_older=len(newest) > most)


def explanation(commit: Commit) -> str:
    """Return the message without its trailers. It is empty if that leaves a bare subject, or if a bot wrote it."""
    if _BOT.search(f"{commit.author} {commit.email.partition('@')[0]}"):
        return ""
    subject, _, body = commit.message.replace("\r\n", "\n").strip().partition("\n")
    lines = [line for line in _REVERTS.sub("", body[:_MESSAGE_CHARACTERS]).split("\n") if not _is_bookkeeping(line)]
    paragraphs = [part for part in re.split(r"\n\s*\n", "\n".join(lines).strip()) if part.strip() != subject.strip()]
    if paragraphs and not _TRAILER.sub("", paragraphs[-1]):
        paragraphs.pop()
    body = "\n\n".join(paragraphs)
    prose, *bullets = re.split(r"^\* ", re.sub(r"https?://\S+", "", body), flags=re.MULTILINE)
    explains = _words(prose) >= _BODY_WORDS or any(_words(bullet) >= _BULLET_WORDS for bullet in bullets)
    return f"{subject.strip()[:_MESSAGE_CHARACTERS]}\n\n{body}" if explains else ""


def _is_bookkeeping(line: str) -> bool:
    return len(line) < 500 and _BOOKKEEPING.fullmatch(line) is not None


def _words(text: str) -> int:
    return len(_WORD.findall(text))


def _reverted(window: dict[str, str], seen: dict[str, list[str]]) -> Iterator[tuple[str, str]]:
    """Yield each reverted commit, with the one that reverts it. A revert that was itself reverted does not count."""
    by_start = {short[:7]: short for short in window}
    undone: set[str] = set()
    for short, commit in window.items():  # newest first
        for named in () if short in undone else seen[short]:
            target = named[:12] if len(named) >= 12 else by_start.get(named[:7], "")
            undone.add(target)
            yield target, commit


def _marked(item: Item, reverted_by: str) -> Item:
    source = {name: value for name, value in item.source.items() if name != "reverted_by"}
    if reverted_by:
        return item.changed(tags=["reverted"], source=source | {"reverted_by": reverted_by})
    return item.changed(tags=[], source=source)


def _item(commit: Commit, text: str, paths: list[str], project: str) -> Item:
    date = moment.isoformat() if (moment := clock.parse(commit.date)) else ""
    source: dict[str, Any] = {"system": HISTORY, "ref": commit.id[:12], "commit": commit.id, "date": date}
    source |= {"author": commit.author, "files": paths[:_MOST_FILES], "file_count": len(paths)}
    return Item(
        id=f"c-{commit.id[:12]}",
        kind="commit",
        content=masked(text),
        tags=[],
        scope="team",
        project=project,
        source=source,
        created_by=commit.author,
        created_at=date,
    )
