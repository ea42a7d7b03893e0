"""The work that a new HEAD or a new cambium.toml sets off. It is loaded only then, along with the parsers."""

import re

from cambium.base.errors import CambiumError
from cambium.following import history, lineage, sections, sources_file
from cambium.following.checkout import Checkout
from cambium.following.sources import FILE_NAME, Sources
from cambium.notes.snapshot import Draft


def settings(draft: Draft, checkout: Checkout, head: str, written: bytes, remote: str) -> None:
    sources, fault = _sources(written, checkout, head)
    url = re.sub(r"(?<=://)[^/]*@", "", checkout.repository().remote_url(remote))
    draft.other_keys.update(sources=[sources.docs, sources.exclude, sources.history], fault=fault, url=url)


def pages(draft: Draft, checkout: Checkout, head: str, sources: Sources, project: str) -> None:
    repository = checkout.repository()
    steps = checkout.derived(
        "lineage",
        repr((sources.docs, sources.exclude)),
        repr((head, bool(repository.boundary))),
        lambda own: lineage.update(own.other_keys, repository, sources, head),
    )
    blobs = {path: blob for path, blob in repository.files(head).items() if blob and sources.follows(path)}
    sections.derive(draft, repository, blobs, lineage.replayed(steps.other_keys), project)


def commits(draft: Draft, checkout: Checkout, head: str, most: int, project: str) -> None:
    history.derive(draft, checkout.repository(), head, most, project)


def _sources(written: bytes, checkout: Checkout, head: str) -> tuple[Sources, str]:
    """Those of the file in the worktree, or failing that the committed one's; and what is wrong with it."""
    fault = ""
    if written:
        try:
            return sources_file.parse(written), ""
        except CambiumError as error:
            fault = str(error)
    repository = checkout.repository()
    for _, data in repository.read(repository.sizes(repository.files(head, FILE_NAME).values())):
        try:
            return sources_file.parse(data), fault and f"{fault} The committed version is followed until it is mended."
        except CambiumError as error:
            fault = fault or str(error)
    return Sources(), fault and f"{fault} No docs or history are followed until it is mended."
