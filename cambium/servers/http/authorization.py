"""This limits what a token may call and see."""

import logging
import os
import re
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from cambium.base.errors import CambiumError
from cambium.notes.items import SCOPES
from cambium.runtime.call import Call
from cambium.runtime.session import Session
from cambium.runtime.workspace import Workspace
from cambium.servers import pages
from cambium.servers.dispatch import Dispatcher, Pools, Work
from cambium.servers.http.metrics import Metrics, outcome_of
from cambium.servers.http.settings import Access
from cambium.tools import TOOLS
from cambium.tools.registry import Tool

HIDDEN = "(hidden)"
# They are how a bot says what is missing. For a reader, feedback keeps its label and changes no item.
_OFFERED_TO_READERS = ("record_need", "feedback")
_MAY_BE_AN_ID = re.compile(r"\b\w++(?:-\w++)+")
# These fields explain what happened, and hold no item's text. All of a `status` reply does.
_DIAGNOSTICS = ("error", "warnings", "message", "detail", "sources")
_log = logging.getLogger(__name__)


class Forbidden(CambiumError):
    """The call is beyond what the token or the server allows."""


class Authorizer(Dispatcher):
    """This runs calls for the tokens that have one kind of access."""

    def __init__(
        self, session: Session, access: Access, whole: Workspace, metrics: Metrics, pools: Pools, *, writable: bool
    ) -> None:
        """`session` holds only what `access` may see. `whole` is only asked which ids are hidden from it."""
        super().__init__(lambda: session, self._measured, pools, writable=writable and not access.read_only)
        self.access = access
        self._limit = f"This token is limited to {access.in_words} (CAMBIUM_HTTP_ACCESS)."
        self._whole = whole
        self._hidden: tuple[list[int], set[str]] = [], set()
        self._metrics = metrics
        self._without_paths = partial(_path_pattern(whole).sub, HIDDEN)

    def offers(self, tool: Tool) -> bool:
        return tool.access != "host" and (self.writable or tool.access == "read" or tool.name in _OFFERED_TO_READERS)

    def why_not_offered(self, name: str) -> CambiumError:
        unknown = super().why_not_offered(name)
        if name not in TOOLS or TOOLS[name].access == "host" or self.offers(TOOLS[name]):
            return unknown
        needs = "a token not limited to reading" if self.access.read_only else "a server started with --writable"
        return Forbidden(f"{unknown} Tools that change items need {needs}.")

    def _run(self, call: Call, tool: Tool, arguments: Mapping[str, Any]) -> Mapping[str, object]:
        named = arguments.get("scope"), arguments.get("to_scope")
        if any(scope in named for scope in SCOPES if scope not in self.access.scopes):
            raise Forbidden(self._limit)
        if tool.name == "status" and self.access.is_narrowed:
            call.warn(f"{self._limit} The others are shown as empty.")
        return super()._run(call, tool, arguments)

    def _screened(self, reply: dict[str, Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
        if self.access == Access():
            return reply
        explaining = reply if "config_source" in reply else _DIAGNOSTICS
        reply = reply | {name: _masked(reply[name], self._without_paths) for name in explaining if reply.get(name)}
        return self._without_hidden_ids(reply, arguments) if self.access.is_narrowed else reply

    def _without_hidden_ids(self, reply: dict[str, Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
        """An item in view may itself name one that is not: as what it replaced, or in its history or a dispute."""
        space = Call(self._session()).space
        if not (hidden := self._hidden_ids(space)):
            return reply
        texts = _texts_in(reply)
        # To mask an id that the caller sent would tell that it exists.
        known = pages.compact(arguments) + (reply["item"]["id"] if reply.get("status") == "captured" else "")
        named = {
            text for text in hidden.intersection([*texts, *_MAY_BE_AN_ID.findall(" ".join(texts))]) if text not in known
        }
        if not named:
            return reply
        # After a project's name it is the id of that project's item, even if a hidden one has the same.
        prefixes = tuple(f"{name}:" for name in space.projects)

        def mask_word(word: re.Match[str]) -> str:
            return HIDDEN if word[0] in named and not word.string.endswith(prefixes, 0, word.start()) else word[0]

        def mask(text: str) -> str:
            return HIDDEN if text in named else _MAY_BE_AN_ID.sub(mask_word, text)

        return {name: _masked(value, mask) for name, value in reply.items()}

    def _hidden_ids(self, view: Workspace) -> set[str]:
        """Return the ids that are stored only where this view cannot see. They are listed once for each change."""
        stored, seen = ([store.snapshot() for store in space.stores.values()] for space in (self._whole, view))
        versions, hidden = self._hidden
        if versions != (present := [snapshot.version for snapshot in stored + seen]):
            hidden = {item_id for snapshot in stored for item_id in snapshot.items}
            hidden.difference_update(*(snapshot.items for snapshot in seen))
            self._hidden = present, hidden
        return hidden

    def _measured(self, tool: str, agent: str, work: Work) -> dict[str, Any]:
        began = time.perf_counter()
        reply = work()
        seconds = time.perf_counter() - began
        self._metrics.record_call(tool, reply, seconds)
        _log.info("tool=%s agent=%s outcome=%s ms=%.1f", tool, agent or "-", outcome_of(reply), seconds * 1000)
        return reply


def _path_pattern(space: Workspace) -> re.Pattern[str]:
    """Return a pattern for any absolute path. The server's own folders are spelt out, since they may hold spaces."""
    paths = [space.home.path, space.home.state, space.settings.cache, *dict(space.settings).values()]
    paths += map(Path, space.settings.other_repos.split(os.pathsep))
    folders = {str(folder) for path in paths if isinstance(path, Path) for folder in (path, *path.parents)}
    starts = [re.escape(folder) for folder in sorted(folders, key=len, reverse=True) if folder.startswith("/")]
    return re.compile(rf"""(?<![^\s'"`(\[=])(?:file://|~)?(?=/[^\s/])(?:{"|".join(starts)})[^\s'"`)]*(?<![.,:;])""")


def _texts_in(reply: dict[str, Any]) -> list[str]:
    values: list[Any] = [reply]
    for value in values:  # which grows as it is read
        if type(value) is str:
            continue
        if isinstance(value, dict):
            values += *value, *value.values()
        elif isinstance(value, list | tuple):
            values += value
    return [value for value in values if type(value) is str]


def _masked(value: Any, mask: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return mask(value)
    if isinstance(value, dict):
        return {_masked(name, mask): _masked(member, mask) for name, member in value.items()}
    return [_masked(member, mask) for member in value] if isinstance(value, list | tuple) else value
