"""What is followed, for `status`, `doctor` and `init`."""

from typing import TypedDict

from cambium.base.text import counted
from cambium.following.followed import View
from cambium.following.sources import FILE_NAME


class Summary(TypedDict):
    commit: str | None
    pages: int
    sections: int
    left_out: int  # pages and parts of them; doctor lists them
    history: bool
    commits: int
    older_commits: bool  # whether there are more than CAMBIUM_HISTORY_COMMITS, or the clone is shallow


def summary(view: View) -> Summary:
    pages = view.finder.pages.values()
    return Summary(
        commit=view.commit or None,
        pages=sum(read["kind"] == "page" and not read["fault"] for read in pages),
        sections=len(view.docs.items),
        left_out=sum(bool(read["fault"]) + read["skipped"] for read in pages),
        history=view.sources.history,
        commits=len(view.history.items),
        older_commits=view.sources.history and (view.is_shallow or bool(view.history.other_keys.get("has_older"))),
    )


def in_words(view: View) -> str:
    found = summary(view)
    pages = f"{counted(found['sections'], 'section')} of {counted(found['pages'], 'page')}"
    commits = f", and {counted(found['commits'], 'commit')} with an explanation" if found["history"] else ""
    return f"It follows {pages}{commits}."


def advice(view: View) -> list[str]:
    """What may be a mistake, though it need not trouble every recall."""
    if view.is_on and not view.commit:
        return ["Nothing is followed until the first commit."]
    return [
        f"{FILE_NAME}: the pattern '{pattern}' in sources.docs takes in no committed page."
        for pattern in view.sources.unused(view.finder.pages)
    ]


def notices(view: View) -> list[str]:
    """All that was left out of the pages, or guessed about them."""
    return [line for read in view.finder.pages.values() for line in (read["fault"], *read["notices"]) if line]
