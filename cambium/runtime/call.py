"""This is one call of a tool: who makes it, on which workspace, and the warnings that it gathers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from cambium.base.errors import CambiumError
from cambium.following.catalog import followed_warnings
from cambium.runtime.session import Session
from cambium.runtime.workspace import Workspace
from cambium.stores.catalog import Catalog

Progress = Callable[[int, int, str], None]  # done, total, and what is being done


def no_progress(done: int, total: int, message: str) -> None:
    """Ignore progress, for callers that show none."""


@dataclass
class Call:
    """This is what a tool gets besides its arguments."""

    session: Session
    acting_as: str = ""  # over HTTP, the token's agent
    progress: Progress = no_progress
    writable: bool = True
    warnings: list[str] = field(default_factory=list)
    failure: Exception | None = None  # what the tool raised, if its reply is a failure or a refusal

    @cached_property
    def space(self) -> Workspace:
        space = self.session.state().space
        if space is None:
            raise CambiumError("Cambium is not configured. Run `cambium status` to see what is missing.")
        return space

    @property
    def agent(self) -> str:
        return self.acting_as or self.space.agent

    def warn(self, *lines: str) -> None:
        self.warnings += [line for line in dict.fromkeys(lines) if line not in self.warnings]

    def read(self, *, fetch: bool = False, searchable: bool = False) -> Catalog:
        """Return all scopes, and warn of each that is degraded. `searchable` also brings the index up to date."""
        space = self.space
        if searchable:
            space.search.engine.start()  # the model loads while the fetch runs
        if fetch:
            space.syncer.fetch_now()
        else:
            space.syncer.before_read()
        if searchable:
            space.fetcher.before_read()
        catalog = space.search.follow() if searchable else space.catalog()
        self.warn(*space.setup_warnings, *space.syncer.warnings(), *catalog.warnings)
        if searchable:
            self.warn(*followed_warnings(catalog))
        return catalog
