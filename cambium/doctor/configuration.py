"""Checks of the settings and of the disk that they point to."""

import os
import shutil
from collections.abc import Iterator

from cambium.doctor.finding import Finding, broken, ok, warning
from cambium.runtime.session import State
from cambium.stores.scopes import Scopes

_LOW_BYTES = 100 * 2**20


def check_settings(state: State) -> Iterator[Finding]:
    check = "configuration"
    settings = state.configuration.settings if state.configuration else None
    for gap in state.gaps:
        if gap["setting"] == "CAMBIUM_ORG_REPO":
            if settings and settings.org_repo:  # having none is a choice
                yield broken(check, gap["cost"], gap["fix"])
        else:
            yield (warning if state.space else broken)(check, f"{gap['setting']}: {gap['cost']}", gap["fix"])
    if not (state.space and settings):
        return
    yield ok(check, f"Project {state.space.project}, agent {state.agent}, scopes {', '.join(state.space.stores)}.")
    if not settings.agent_id:
        yield warning(
            check,
            "CAMBIUM_AGENT_ID is not set here. Commands use git's user name, but a server does not.",
            "Run `cambium init`, or set it in the MCP client's entry for Cambium.",
        )
    if settings.org_pr and "org" in state.space.shared and not shutil.which("gh"):
        yield warning(
            check,
            "CAMBIUM_ORG_PR is on and gh is not on PATH, so branches are pushed but no pull request is opened.",
            "Install the GitHub CLI, and run `gh auth login`.",
        )


def check_disk(space: Scopes) -> Iterator[Finding]:
    folder = next(path for path in (space.home.path, *space.home.path.parents) if path.exists())
    free = shutil.disk_usage(folder).free
    if not folder.is_dir():
        yield broken("disk", f"{folder} is not a folder, so nothing can be captured.", "Move it away.")
    elif not os.access(folder, os.W_OK | os.X_OK):
        yield broken("disk", f"{folder} is not writable, so nothing can be captured.", "Correct its permissions.")
    elif free < _LOW_BYTES:
        yield (warning if free else broken)("disk", f"Only {free >> 20} MB are free in {folder}.", "Free some space.")
    else:
        yield ok("disk", f"{free / 2**30:,.1f} GB are free in {folder}.")
