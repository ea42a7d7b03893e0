"""Describes what is followed, for `status`, `doctor` and `init`."""

from collections.abc import Iterator
from typing import TypedDict

from cambium.base.text import counted
from cambium.following.followed import View
from cambium.following.sources import FILE_NAME


class Summary(TypedDict):
    commit: str | None
    pages: int
    sections: int
    symbols: int  # documented ones, from source files
    unread: dict[str, int]  # pages that are not read, by ending
    left_out: int  # pages and parts of them; doctor lists them
    history: bool
    commits: int
    older_commits: bool  # whether there are more than CAMBIUM_HISTORY_COMMITS, or the clone is shallow


def summary(view: View) -> Summary:
    pages = view.finder.pages.values()
    symbols = sum(len(read["sections"]) for read in pages if read["kind"] == "code")
    return Summary(
        commit=view.commit or None,
        pages=sum(read["kind"] == "page" and not read["fault"] for read in pages),
        sections=len(view.docs.items) - symbols,
        symbols=symbols,
        unread=view.docs.other_keys.get("unread", {}),
        left_out=sum(bool(read["fault"]) + read["skipped"] for read in pages),
        history=view.sources.history,
        commits=len(view.history.items),
        older_commits=view.sources.history and (view.is_shallow or bool(view.history.other_keys.get("has_older"))),
    )


def in_words(view: View) -> str:
    found = summary(view)
    pages = f"{counted(found['sections'], 'section')} of {counted(found['pages'], 'page')}"
    commits = f", and {counted(found['commits'], 'commit')} with an explanation" if found["history"] else ""
    symbols = f", {counted(found['symbols'], 'documented symbol')}" if found["symbols"] else ""
    return " ".join([f"It follows {pages}{symbols}{commits}.", *_unread(found["unread"])])


def _unread(counts: dict[str, int]) -> Iterator[str]:
    from cambium.parsers.pages import SUFFIXES  # late, since every command loads this module

    for is_readable, why in ((False, "in a format that is not read"), (True, "that no pattern under docs takes in")):
        if these := {ending: count for ending, count in counts.items() if (ending in SUFFIXES) == is_readable}:
            listed = ", ".join(f"{count:,} {ending}" for ending, count in these.items())
            yield f"It passes over {counted(sum(these.values()), 'page')} {why} ({listed})."


def advice(view: View) -> list[str]:
    """Return what may be a mistake, though it need not trouble every recall."""
    if view.is_on and not view.commit:
        return ["Nothing is followed until the first commit."]
    sources, paths = view.sources, view.finder.pages
    lines = [f"'{pattern}' in sources.docs takes in no committed page" for pattern in sources.unused("docs", paths)]
    languages = "Python, Go, Rust, Java, JavaScript or TypeScript"
    lines += [f"'{one}' in sources.code takes in no committed {languages}" for one in sources.unused("code", paths)]
    return [f"{FILE_NAME}: the pattern {line}." for line in lines]


def notices(view: View) -> list[str]:
    """Return all that was left out of the pages, or guessed about them."""
    return [line for read in view.finder.pages.values() for line in (read["fault"], *read["notices"]) if line]
