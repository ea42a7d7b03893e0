"""Follows each claim through the board's versions, from the commit that opens it to the one that ends it."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel, Field

from cambium.importers.record import digest
from cambium.importers.tracking import misread
from cambium.parsers.fields import Fields, as_text, folded

_DONE = re.compile(r"done(?![\w-])")
_ESCAPE = re.compile(rb"\\([0-3][0-7]{2}|.)")
_ESCAPED = {b"t": b"\t", b"n": b"\n"}


class Claim(BaseModel):
    agent: str
    task: str
    branch: str
    earlier: int  # how many claims of this agent had the same task and branch
    done: bool = False
    was_done: bool = False
    note: str = ""
    former_notes: list[str] = Field(default_factory=list)
    files: list[str] = Field(default_factory=list)
    updated_at: str = ""
    ended: bool = False
    release_note: str = ""

    def update(self, fields: Fields) -> None:
        if (note := fields.text("note")) != self.note:
            self.former_notes.append(self.note)
        self.note = note
        self.done = bool(_DONE.match(folded(fields.text("status"))))
        self.was_done |= self.done
        self.files = list(filter(None, map(_path, fields.members("changed_files"))))
        self.updated_at = fields.text("updated_at")


class Cursor(BaseModel):
    """All that is needed to go on from `commit` as if the whole history had been read again."""

    commit: str = ""
    saw_ended: bool = False  # whether the claims that ended before it were distilled
    open: dict[str, Claim] = Field(default_factory=dict)
    opened: dict[str, int] = Field(default_factory=dict)  # how often each task was claimed
    numbers: dict[str, int] = Field(default_factory=dict)  # `earlier` for each outcome that was distilled

    def remember(self, claim: Claim, *, rewritten: bool) -> None:
        """Remember a claim. In a history that was rewritten, one seen before gets its old number back."""
        outcome = digest(claim.agent, claim.task, claim.branch, claim.note or claim.release_note, *claim.files)
        if rewritten:
            claim.earlier = self.numbers.get(outcome, claim.earlier)
        self.numbers[outcome] = claim.earlier

    def advance(self, slots: Mapping[str, Any], message: str) -> Iterator[Claim]:
        """Take in one version of the board, and give the claims that it ends."""
        self._correct_misread(slots)
        for agent in [agent for agent in self.open if agent not in slots]:
            yield self._end(agent, message)
        for agent, slot in slots.items():
            if not isinstance(slot, dict):
                continue
            fields = Fields(slot)
            task, branch = fields.text("task") or "task", fields.text("branch")
            claim = self.open.get(agent)
            if claim and ((claim.task, claim.branch) != (task, branch) or _opens_claim(message, agent)):
                yield self._end(agent, message)
            if agent not in self.open:
                work = digest(agent, task, branch)
                earlier = self.opened.get(work) or self.opened.get(digest(*map(misread, (agent, task, branch))), 0)
                self.open[agent] = Claim(agent=agent, task=task, branch=branch, earlier=earlier)
                self.opened[work] = earlier + 1
            self.open[agent].update(fields)

    def _correct_misread(self, slots: Mapping[str, Any]) -> None:
        """Match a claim that an earlier release left open under garbled names, since it is still the same claim."""
        for agent, slot in slots.items():
            claim = self.open.get(misread(agent))
            if claim is None or not isinstance(slot, dict) or (claim.agent + claim.task + claim.branch).isascii():
                continue
            fields = Fields(slot)
            names = (agent, fields.text("task") or "task", fields.text("branch"))
            if (claim.agent, claim.task, claim.branch) == tuple(misread(name).strip() for name in names):
                self.open[agent] = self.open.pop(claim.agent)
                claim.agent, claim.task, claim.branch = names

    def _end(self, agent: str, message: str) -> Claim:
        claim = self.open.pop(agent)
        claim.ended = True
        # Neither the task nor the note is escaped, so only the known task shows where the note starts.
        task = r"\s+".join(map(re.escape, claim.task.split()))
        if message.startswith(lead := f"agentsync: {agent} releases '") and message.endswith(")"):
            found = re.match(rf"\s*(?:{task})?\s*' \((.*)\)", message[len(lead) :], re.DOTALL)
            claim.release_note = found[1].strip() if found else ""
        return claim


def _opens_claim(message: str, agent: str) -> bool:
    return message.startswith(f"agentsync: {agent} claims '")


def _path(change: object) -> str:
    """The path without git's quoting, which writes bytes that are not plain ASCII in octal."""
    path = as_text(change.get("path") if isinstance(change, dict) else change)
    if not (path.startswith('"') and path.endswith('"')):
        return path
    return _ESCAPE.sub(_unescaped, path[1:-1].encode(errors="replace")).decode(errors="replace")


def _unescaped(found: re.Match[bytes]) -> bytes:
    return bytes([int(found[1], 8)]) if len(found[1]) == 3 else _ESCAPED.get(found[1], found[1])
