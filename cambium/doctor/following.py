"""Checks cambium.toml and what it names, here and in the other repositories."""

from collections.abc import Iterator

from cambium.base.text import counted
from cambium.doctor.finding import Finding, ok, warning
from cambium.following import reporting
from cambium.following.catalog import view_of
from cambium.runtime.workspace import Workspace

_CHECK = "following"
_MOST_NOTICES = 20


def check(space: Workspace) -> Iterator[Finding]:
    for repo in space.others.repos:
        other, faults = repo.state()
        yield from (warning(_CHECK, line, "Mend that clone, or CAMBIUM_OTHER_REPOS.") for line in faults)
        if other and (theirs := view_of(other.catalog)).is_on:
            yield ok(_CHECK, f"{repo.origin.project}: {reporting.in_words(theirs)}")
        elif other and repo.origin.scope != "org":
            problem = f"{repo.origin.project} has no cambium.toml, so only its team notes are searched."
            yield warning(_CHECK, problem, "Run `cambium init` there, then commit and push the file.")
    view = view_of(space.catalog())
    for line in (*view.warnings, *reporting.advice(view)):
        yield warning(_CHECK, line, "Mend cambium.toml, or what it names.")
    if not view.is_on:
        return
    yield ok(_CHECK, reporting.in_words(view))
    notices = reporting.notices(view)
    yield from (ok(_CHECK, line) for line in notices[:_MOST_NOTICES])
    if more := len(notices[_MOST_NOTICES:]):
        yield ok(_CHECK, f"{counted(more, 'more notice')} of this kind.")
