"""Checks of cambium.toml and of what it names."""

from collections.abc import Iterator

from cambium.base.text import counted
from cambium.doctor.finding import Finding, ok, warning
from cambium.following import reporting
from cambium.following.catalog import view_of
from cambium.runtime.workspace import Workspace

_CHECK = "following"
_MOST_NOTICES = 20


def check(space: Workspace) -> Iterator[Finding]:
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
